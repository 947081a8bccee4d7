#include "profile/profile.h"

namespace pystack {

void Profile::clear_samples() {
  tallies_ = {};
  total_ = {};
  timeline = {};
}

std::vector<Tally> Profile::own_tallies() const {
  std::vector<Tally> tallies(stacks.stack_count());
  for_each([&](SampleKey key, Tally tally) { tallies[key.stack] += tally; });
  return tallies;
}

std::vector<Tally> Profile::total_tallies() const {
  std::vector<Tally> tallies = own_tallies();
  for (auto stack = static_cast<StackId>(tallies.size() - 1); stack != kEmptyStack; --stack) {
    tallies[stacks.caller(stack)] += tallies[stack];
  }
  return tallies;
}

}  // namespace pystack
