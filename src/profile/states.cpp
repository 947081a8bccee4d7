#include "profile/states.h"

#include <algorithm>

namespace pystack {

std::vector<State> states_of(const Profile& profile) {
  const auto state_named = [](std::string_view name) {
    return static_cast<State>(std::find(kStateNames.begin(), kStateNames.end() - 1, name) - kStateNames.begin());
  };
  std::vector<State> states(profile.tags.set_count(), State::Unknown);
  for (TagSetId id = 1; id < states.size(); ++id) {
    const Tag& last = profile.tags.last_of(id);
    states[id] = last.key == kStateTag ? state_named(last.value) : states[profile.tags.base_of(id)];
  }
  return states;
}

Weight idle_weight(const Profile& profile) {
  if (profile.recording.shows_idle) return 0;
  const std::vector<State> states = states_of(profile);
  Weight idle = 0;
  bool has_others = false;
  profile.for_each([&](SampleKey key, Tally tally) {
    if (states[key.tags] == State::Idle) idle += tally.weight;
    has_others = has_others || states[key.tags] != State::Idle;
  });
  return has_others ? idle : 0;
}

Profile without_idle(Profile profile) {
  if (idle_weight(profile) == 0) return profile;
  const std::vector<State> states = states_of(profile);
  const std::uint64_t before = profile.total().samples;
  profile.timeline = {};
  profile.rekey([&](SampleKey key) { return states[key.tags] == State::Idle ? std::nullopt : std::optional(key); });
  profile.recording.idle_left_out += before - profile.total().samples;
  return profile;
}

}  // namespace pystack
