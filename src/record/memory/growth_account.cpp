#include "record/memory/growth_account.h"

#include <algorithm>

namespace pystack {
namespace {

// Native code such as numpy's lets go of the GIL, and its thread is then only on a CPU.
SampleKey likeliest_toucher(Target& target, std::span<const Sample> samples) {
  auto found = std::ranges::find_if(samples, [](const Sample& sample) { return sample.subject.runs_python(); });
  if (found == samples.end()) {
    found = std::ranges::find_if(samples, [&](const Sample& sample) { return target.is_running(sample.subject.tid); });
  }
  return found != samples.end() ? SampleKey{found->tags, found->stack} : SampleKey();
}

}  // namespace

GrowthAccount::GrowthAccount(const PythonProcess& process)
    : process_(process), last_(process.target().resident_size()) {}

void GrowthAccount::add_tick(const Tick& /*tick*/, std::span<const Sample> samples) {
  const std::optional<ResidentSize> size = process_.target().resident_size();
  if (!size || process_.is_tearing_down()) return;
  const std::uint64_t before = std::exchange(last_, size).value_or(*size).anonymous;
  if (size->anonymous > before) {
    const SampleKey key = likeliest_toucher(process_.target(), samples);
    if (rises_.empty() || rises_.back().key.packed() != key.packed()) rises_.push_back({key});
    rises_.back().bytes += size->anonymous - before;
  }
  for (std::uint64_t freed = before - std::min(before, size->anonymous); freed > 0 && !rises_.empty();) {
    const std::uint64_t part = std::min(freed, rises_.back().bytes);
    freed -= part;
    rises_.back().bytes -= part;
    if (rises_.back().bytes == 0) rises_.pop_back();
  }
}

void GrowthAccount::charge(Charges& charges) {
  for (const auto& [key, bytes] : rises_) {
    charges.bytes[key.packed()] += static_cast<double>(bytes);
    if (key.stack != kEmptyStack) charges.rough += static_cast<double>(bytes);
  }
}

}  // namespace pystack
