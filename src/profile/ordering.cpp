#include "profile/ordering.h"

#include <algorithm>
#include <numeric>

namespace pystack {

std::vector<std::uint32_t> tree_order(const StackTable& stacks, const std::vector<std::uint32_t>& frame_ranks) {
  const auto count = static_cast<StackId>(stacks.stack_count());
  std::vector<std::uint32_t> sizes(count, 1);
  for (StackId stack = count - 1; stack != kEmptyStack; --stack) sizes[stacks.caller(stack)] += sizes[stack];
  std::vector<StackId> order(count - 1);
  std::iota(order.begin(), order.end(), StackId{1});
  if (!frame_ranks.empty()) {
    std::sort(order.begin(), order.end(), [&](StackId a, StackId b) {
      return frame_ranks[stacks.innermost(a)] < frame_ranks[stacks.innermost(b)];
    });
  }
  // First compute each position relative to the caller's, then make it absolute.
  std::vector<std::uint32_t> places(count);
  std::vector<std::uint32_t> next_free(count, 1);
  for (const StackId stack : order) {
    places[stack] = next_free[stacks.caller(stack)];
    next_free[stacks.caller(stack)] += sizes[stack];
  }
  for (StackId stack = 1; stack < count; ++stack) places[stack] += places[stacks.caller(stack)];
  return places;
}

std::vector<KeyedTally> ordered_tallies(const Profile& profile) {
  const std::vector<std::uint32_t> places = tree_order(profile.stacks);
  std::vector<StackId> stack_at(places.size());
  for (StackId stack = 0; stack < places.size(); ++stack) stack_at[places[stack]] = stack;
  // During the sort, the keys hold tree positions instead of stack ids, so that a comparison needs no look-up.
  std::vector<KeyedTally> tallies;
  profile.for_each([&](SampleKey key, Tally tally) {
    if (!tally.empty()) tallies.push_back({{key.tags, places[key.stack]}, tally});
  });
  std::sort(tallies.begin(), tallies.end(),
            [](const KeyedTally& a, const KeyedTally& b) { return a.key.packed() < b.key.packed(); });
  for (KeyedTally& next : tallies) next.key.stack = stack_at[next.key.stack];
  return tallies;
}

}  // namespace pystack
