#include "profile/function_totals.h"

#include <algorithm>
#include <tuple>

#include "profile/stack_walk.h"

namespace pystack {

std::vector<FunctionTotal> function_totals(const Profile& profile) {
  const StackTable& stacks = profile.stacks;
  const std::vector<Tally> own = profile.own_tallies();
  const std::vector<Tally> total = profile.total_tallies();
  const auto function_of = [&](StackId stack) { return stacks.frame(stacks.innermost(stack)).function; };

  // Only the outermost activation of a function adds to its total.
  std::vector<FunctionTotal> totals(stacks.function_count());
  std::vector<std::uint32_t> activations(totals.size());
  const auto enter = [&](StackId stack) {
    const FunctionId function = function_of(stack);
    totals[function].function = function;
    totals[function].own += own[stack];
    if (activations[function]++ == 0) totals[function].total += total[stack];
  };
  walk_stacks(stacks, enter, [&](StackId stack) { --activations[function_of(stack)]; });

  std::erase_if(totals, [&](const FunctionTotal& entry) {
    return entry.total.empty() || stacks.function(entry.function).kind == FrameKind::Group;
  });
  std::sort(totals.begin(), totals.end(), [](const FunctionTotal& a, const FunctionTotal& b) {
    return std::tie(b.own.weight, b.total.weight, a.function) < std::tie(a.own.weight, a.total.weight, b.function);
  });
  return totals;
}

}  // namespace pystack
