#include "profile/profile.h"

namespace pystack {

const char* mode_name(Mode mode) {
  switch (mode) {
    case Mode::Cpu: return "cpu";
    case Mode::Gil: return "gil";
    case Mode::Wall: break;
  }
  return "wall";
}

void Profile::replace_stacks(StackTable table, const std::vector<StackId>& stack_for) {
  IntegerMap<std::uint64_t> counts;
  for_each([&](ThreadIndex thread, StackId stack, std::uint64_t count) {
    counts[pair_key(thread, stack_for[stack])] += count;
  });
  counts_ = std::move(counts);
  stacks = std::move(table);
}

std::vector<std::uint64_t> Profile::own_counts() const {
  std::vector<std::uint64_t> counts(stacks.stack_count());
  for_each([&](ThreadIndex /*thread*/, StackId stack, std::uint64_t count) { counts[stack] += count; });
  return counts;
}

std::vector<std::uint64_t> Profile::total_counts() const {
  std::vector<std::uint64_t> counts = own_counts();
  for (auto stack = static_cast<StackId>(counts.size() - 1); stack != kEmptyStack; --stack) {
    counts[stacks.caller(stack)] += counts[stack];
  }
  return counts;
}

}  // namespace pystack
