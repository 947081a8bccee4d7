#include "python/layout/newer_version.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "python/objects/objects.h"

namespace pystack::python {
namespace {

constexpr std::size_t kMaxInserted = 128;
constexpr std::size_t kHeaderEntries = 3;  // The cookie, the version, and whether it is free-threaded.

// The costs of an alignment, beside that of each pair of values, which is from 0 to 1.
constexpr double kCostOfGap = 0.25;
constexpr double kCostOfInsertion = 0.01;

// A running thread may leave a frame while we check it.
constexpr int kAttempts = 16;
constexpr int kMaxSteps = 256;

template <char kLetter>
constexpr auto kForEachOpcode = [] {
  std::array<char, 256> letters{};
  letters.fill(kLetter);
  return letters;
}();

template <char kLetter>
std::string_view for_each_opcode() {
  return {kForEachOpcode<kLetter>.data(), kForEachOpcode<kLetter>.size()};
}

// A member mostly stays where it was, and otherwise moves by a small part of its offset.
double cost_of_pair(double known, double newer) {
  return known == newer ? 0 : 0.1 + 0.9 * std::abs(known - newer) / std::max(known, newer);
}

// Each release numbers its opcodes anew, and may compile a `with` statement otherwise.
void forget_bytecode(Layout& layout) {
  layout.opcodes = for_each_opcode<static_cast<char>(Action::Unknown)>();
  layout.caches = for_each_opcode<'0'>();
  layout.arguments = for_each_opcode<static_cast<char>(Argument::Other)>();
  layout.code.handlers = {};
}

bool is_sound_frame(const Objects& objects, Address frame) {
  const Layout& layout = objects.layout();
  const Address code = layout.untagged(objects.member(frame, layout.frame.executable));
  const auto units = static_cast<Address>(get(objects.memory(), code, layout.code.units).value_or(0));
  const Address position = objects.member(frame, layout.frame.instruction) - (code + layout.code.bytecode);
  // A thread of a free-threaded build may run its own copy of the bytecode.
  const bool is_in_code =
      position <= 2 * units || get(objects.memory(), frame, layout.frame.bytecode_index).value_or(0) > 0;
  return objects.has_type(code, "code") && is_in_code && objects.string(objects.member(code, layout.code.name)) &&
         objects.string(objects.member(code, layout.code.filename)) &&
         objects.is_of(objects.member(code, layout.code.line_table), Objects::Bytes) &&
         objects.is_of(objects.member(code, layout.code.variable_names), Objects::Tuple) &&
         objects.has_type(layout.untagged(objects.member(frame, layout.frame.function)), "function");
}

// Follows every kind of pointer that reading a stack needs, and checks what is at its end.
Read<void> check_offsets(PageCache& memory, Address runtime, const Layout& layout) {
  const Objects objects(layout, memory);
  const Address interpreter = objects.member(runtime, layout.runtime.interpreters);
  const Address sys = objects.member(interpreter, layout.interpreter.sys);
  if (sys == 0) return fail(Fault::Unmapped);
  if (!objects.natural(objects.item(sys, "hexversion").value_or(0))) return fail(Fault::Malformed);
  Fault fault = Fault::Unmapped;
  Address thread = objects.member(interpreter, layout.interpreter.threads);
  for (int threads = 0; thread != 0 && threads < kMaxSteps; ++threads) {
    const std::uint64_t tid = layout.as_long(get(memory, thread, layout.thread.native_id).value_or(UINT64_MAX));
    if (objects.member(thread, layout.thread.interpreter) != interpreter || tid > UINT32_MAX)
      return fail(Fault::Malformed);
    Address frame = objects.member(thread, layout.thread.frame);
    for (int frames = 0; frame != 0 && frames < kMaxSteps; ++frames) {
      if (tid != 0 && is_sound_frame(objects, frame)) return {};
      if (frames > 0) fault = Fault::Malformed;  // A thread that runs no Python may have one entry frame.
      frame = objects.member(frame, layout.frame.previous);
    }
    thread = objects.member(thread, layout.thread.next);
  }
  return fail(fault);
}

}  // namespace

std::vector<std::uint64_t> align_table(std::span<const std::uint32_t> known, std::span<const std::uint64_t> newer) {
  // `costs[shift]` is that of the best alignment so far whose last entry has moved by `shift` places.
  const std::size_t shifts = std::min(newer.size() - known.size(), kMaxInserted) + 1;
  std::vector<double> costs(shifts, HUGE_VAL);
  costs[0] = 0;
  std::vector<std::size_t> earlier_shifts(known.size() * shifts);
  for (std::size_t entry = kHeaderEntries; entry < known.size(); ++entry) {
    double after_gap = HUGE_VAL;
    std::size_t before_gap = 0;
    for (std::size_t shift = 0; shift < shifts; ++shift, after_gap += kCostOfInsertion) {
      const double adjacent = costs[shift];
      earlier_shifts[entry * shifts + shift] = after_gap < adjacent ? before_gap : shift;
      costs[shift] =
          std::min(adjacent, after_gap) + cost_of_pair(known[entry], static_cast<double>(newer[entry + shift]));
      if (adjacent + kCostOfGap < after_gap) before_gap = shift;
      after_gap = std::min(after_gap, adjacent + kCostOfGap);
    }
  }
  std::vector<std::uint64_t> aligned(known.size());
  auto shift = static_cast<std::size_t>(std::min_element(costs.begin(), costs.end()) - costs.begin());
  for (std::size_t entry = known.size(); entry-- > 0;) {
    aligned[entry] = newer[entry + shift];
    shift = earlier_shifts[entry * shifts + shift];
  }
  return aligned;
}

Read<Layout> assume_layout(PageCache& memory, Address runtime, const Version& version, const Schema& newest) {
  const std::span<const std::uint32_t> known = version.free_threaded ? newest.free_threaded_table : newest.table;
  std::vector<std::uint64_t> entries(known.size() + kMaxInserted);
  for (std::size_t index = 0; index < entries.size(); ++index)
    entries[index] = get_word(memory, runtime + index * kWord).value_or(0);
  entries = align_table(known, entries);

  Layout layout;
  layout.version = version;
  DebugOffsets table(std::as_bytes(std::span(entries)));
  newest.fill(layout, table);
  if (!fit_to_system(newest.minor_number, layout, table) || !table.plausible()) return fail(Fault::Malformed);
  forget_bytecode(layout);
  Read<void> checked = check_offsets(memory, runtime, layout);
  for (int attempt = 1; !checked && attempt < kAttempts; ++attempt) {
    memory.forget();
    checked = check_offsets(memory, runtime, layout);
  }
  return checked.map([&] { return layout; });
}

std::optional<std::string> warning_about(const Version& version) {
  const unsigned newest = schemas().back().minor_number;
  if (version.minor_number() <= newest) return std::nullopt;
  return fmt::format(
      "CPython {} is newer than this pystack-sample. Its stacks are read by its own table of offsets. Tasks, waits and "
      "locals are taken to be as in 3.{}, and may be missing or wrong. Look for a newer pystack-sample.",
      version.text(), newest);
}

}  // namespace pystack::python
