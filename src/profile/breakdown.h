#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "profile/states.h"

namespace pystack {

// The weight of some samples, by their states.
struct StateWeights {
  std::array<Weight, kStateNames.size()> by_state{};
  Weight total = 0;

  void add(State state, Weight weight) {
    by_state.at(static_cast<std::size_t>(state)) += weight;
    total += weight;
  }
  [[nodiscard]] Weight of(State state) const { return by_state.at(static_cast<std::size_t>(state)); }

  // The states that have any weight, heaviest first.
  [[nodiscard]] std::vector<State> ranked() const;
};

// The lengths of the calls with one name. The median and p99 are of those that were seen whole.
struct CallStatistics {
  std::uint64_t count = 0;
  std::optional<TimedCall::Time> median;
  std::optional<TimedCall::Time> p99;
  TimedCall::Time shortest{};
  TimedCall::Time longest{};
  bool is_longest_cut = false;
  bool are_parts = false;  // As `TimedCall::is_part`, for any of them.
};

// A line that had much of some wait: the line that waited or, for the GIL and locks, the line that held them.
struct Culprit {
  const StackTable* stacks;
  FrameId frame;
  double share;  // Of the wait, for the line's whole function.
};

// Where a profile's time went: by state, by tag, and by the user's own lines.
class Breakdown {
 public:
  explicit Breakdown(const Profile& profile);

  [[nodiscard]] const StateWeights& whole() const { return whole_; }

  // Samples without that tag are under the empty value.
  [[nodiscard]] std::map<std::string, StateWeights> by_tag(const std::string& key) const;

  // By the innermost frame that is the user's. Samples without one are left out.
  [[nodiscard]] std::map<FrameId, StateWeights> by_users_line() const;

  // By their names.
  [[nodiscard]] std::map<std::string, CallStatistics> calls(std::string_view key) const;

  // Among the samples in that state whose tag has that value. With an empty key, among all in that state.
  [[nodiscard]] std::optional<Culprit> culprit(State state, const std::string& key, std::string_view value) const;

 private:
  const Profile& profile_;
  std::vector<State> states_;
  std::vector<StateWeights> by_set_;
  StateWeights whole_;

  // For each stack of samples, and for each of holders: its part up to the innermost frame that is the user's.
  std::vector<StackId> users_part_;
  std::vector<StackId> users_part_of_holder_;
};

}  // namespace pystack
