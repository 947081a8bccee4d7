#include "dump/capture/dumped_rank.h"

#include <algorithm>
#include <array>
#include <charconv>

namespace pystack {
namespace {

// Those of torch, Open MPI, MPICH and Slurm. `srun torchrun` sets the last too, but once for each host.
constexpr std::array<std::string_view, 4> kVariables{"RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"};
constexpr std::size_t kMaxVariables = 16384;
constexpr std::size_t kLongestText = 32;

// `os.environ` keeps bytes, or on Windows strings. Empty if the text is longer than we need.
std::string_view short_text(const python::Objects& objects, Address object) {
  Read<python::Objects::Data> data = objects.bytes_data(object);
  if (!data) data = objects.string_data(object);
  if (!data || data->width != 1 || data->length > kLongestText) return {};
  const std::byte* bytes = objects.memory().view(data->address, data->length);
  return bytes == nullptr ? std::string_view() : std::string_view(reinterpret_cast<const char*>(bytes), data->length);
}

}  // namespace

std::optional<std::uint64_t> rank_of(const python::Interpreter& interpreter) {
  const python::Objects& objects = interpreter.objects();
  const Address environment = objects.global(objects.module(interpreter.address(), "os"), "environ").value_or(0);
  const auto items = objects.items(objects.follow(environment, "_data"), kMaxVariables);
  if (!items) return std::nullopt;
  std::optional<std::uint64_t> rank;
  auto best = kVariables.end();
  for (const auto& [key, value] : *items) {
    const auto variable = std::find(kVariables.begin(), best, short_text(objects, key));
    const std::string_view text = variable != best ? short_text(objects, value) : std::string_view();
    std::uint64_t number = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (error != std::errc() || end != text.data() + text.size()) continue;
    rank = number;
    best = variable;
  }
  return rank;
}

}  // namespace pystack
