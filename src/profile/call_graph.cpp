#include "profile/call_graph.h"

#include "profile/stack_walk.h"

namespace pystack {

std::vector<CallEdge> call_edges(const Profile& profile) {
  const StackTable& stacks = profile.stacks;
  const std::vector<Tally> own = profile.own_tallies();
  const std::vector<Tally> total = profile.total_tallies();
  const auto function_of = [&](StackId stack) { return stacks.frame(stacks.innermost(stack)).function; };
  const auto has_call = [&](StackId stack) { return stacks.caller(stack) != kEmptyStack && !total[stack].empty(); };

  std::vector<CallEdge> edges;
  IntegerMap<std::size_t> places;  // In `edges`, by caller and callee.
  std::vector<std::size_t> path;   // The edges of the present stack.
  std::vector<std::uint32_t> times_on_path;
  std::vector<std::uint32_t> activations(stacks.function_count());
  const auto enter = [&](StackId stack) {
    const FunctionId callee = function_of(stack);
    const bool is_outermost = activations[callee]++ == 0;
    if (!has_call(stack)) return;
    const FrameId caller = stacks.innermost(stacks.caller(stack));
    const auto [place, is_new] = places.try_emplace(pair_key(caller, callee), edges.size());
    if (is_new) {
      edges.push_back({caller, callee});
      times_on_path.push_back(0);
    }
    CallEdge& edge = edges[path.emplace_back(place->second)];
    edge.own += own[stack];
    if (times_on_path[path.back()]++ == 0) edge.total += total[stack];
    if (is_outermost) edge.outermost += total[stack];
  };
  walk_stacks(stacks, enter, [&](StackId stack) {
    --activations[function_of(stack)];
    if (!has_call(stack)) return;
    --times_on_path[path.back()];
    path.pop_back();
  });
  return edges;
}

}  // namespace pystack
