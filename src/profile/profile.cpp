#include "profile/profile.h"

#include "profile/states.h"

namespace pystack {

void Profile::clear_samples() {
  tallies_ = {};
  total_ = {};
  timeline = {};
  calls = {};
}

std::string_view Profile::tag_value(TagSetId id, const std::string& key) const {
  if (const auto label = recording.labels.find(key); label != recording.labels.end()) return label->second;
  const std::string_view value = tags.value_of(id, key);
  return value.empty() && key == kStateTag ? state_name(State::Unknown) : value;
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
