#include "profile/samples.h"

#include <algorithm>

namespace pystack {

std::vector<std::uint32_t> tree_order(const StackTable& stacks) {
  const auto count = static_cast<StackId>(stacks.stack_count());
  std::vector<std::uint32_t> sizes(count, 1);
  for (StackId stack = count - 1; stack != kEmptyStack; --stack) sizes[stacks.caller(stack)] += sizes[stack];
  std::vector<std::uint32_t> places(count);
  std::vector<std::uint32_t> next_free(count, 1);
  for (StackId stack = 1; stack < count; ++stack) {
    places[stack] = next_free[stacks.caller(stack)];
    next_free[stacks.caller(stack)] += sizes[stack];
    next_free[stack] = places[stack] + 1;
  }
  return places;
}

std::vector<SampleCount> ordered_samples(const Profile& profile) {
  struct Keyed {
    std::uint64_t key;
    SampleCount sample;
  };
  const std::vector<std::uint32_t> places = tree_order(profile.stacks);
  std::vector<Keyed> keyed;
  profile.for_each([&](ThreadIndex thread, StackId stack, std::uint64_t count) {
    if (count > 0) keyed.push_back({pair_key(thread, places[stack]), {thread, stack, count}});
  });
  std::sort(keyed.begin(), keyed.end(), [](const Keyed& a, const Keyed& b) { return a.key < b.key; });
  std::vector<SampleCount> samples(keyed.size());
  std::transform(keyed.begin(), keyed.end(), samples.begin(), [](const Keyed& next) { return next.sample; });
  return samples;
}

}  // namespace pystack
