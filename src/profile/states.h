#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "base/tag_keys.h"
#include "profile/profile.h"

namespace pystack {

// Why a thread or a task was where a sample found it.
enum class State : std::uint8_t {
  Cpu,
  RunQueue,  // It could run, and has no CPU. For a task: its event loop runs another one.
  Gil,
  Lock,  // Or a semaphore.
  Io,
  Sleep,
  Wait,  // For another thread or process: a join, a future, an event, a queue, a child.
  Idle,  // For work.
  Unknown,
};

// The values of the tag `state`, indexed by State.
inline constexpr std::array<std::string_view, 9> kStateNames{"cpu",   "run-queue", "gil",  "lock",   "io",
                                                             "sleep", "wait",      "idle", "unknown"};

constexpr std::string_view state_name(State state) { return kStateNames.at(static_cast<std::size_t>(state)); }

constexpr bool has_holder(State state) { return state == State::Gil || state == State::Lock; }

// Indexed by TagSetId.
std::vector<State> states_of(const Profile& profile);

// The weight of the samples that `without_idle` would drop.
Weight idle_weight(const Profile& profile);

// The profile as every view shows it: without its idle samples, unless the user wants those, or there are no others. If
// it drops any, it drops the timeline too.
Profile without_idle(Profile profile);

}  // namespace pystack
