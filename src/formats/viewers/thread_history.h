#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "profile/states.h"
#include "profile/threads.h"

namespace pystack {

// Samples of one stack, and the time over which they are spread, in milliseconds since the start of the recording.
struct StackInterval {
  StackId stack = kEmptyStack;
  double start = 0;
  double end = 0;
  double covered = 0;  // The part of that time that ticks cover.
  double weight = 0;   // Less than `covered` if other stacks share the time; more if several tasks have this one.
  std::uint64_t samples = 0;
  State state = State::Unknown;
};

// A request, a call of a `--focus` function, or a garbage collection. The times are as in `StackInterval`.
struct Marker {
  std::string_view kind;  // "route", "job", "test", "function" or "gc".
  std::string_view name;
  double start = 0;
  double end = 0;
};

struct ThreadHistory {
  ProfiledThread thread;
  std::vector<StackInterval> intervals;  // Sorted by start. Those with the same time range are adjacent.
  std::vector<Marker> markers;           // Sorted by start. They point into the profile.
};

// The mean length of a tick, or one millisecond if the profile is not timed, since the viewers need a time.
double sample_milliseconds(const Recording& recording);

// Every sample, by thread. Without a timeline, each thread's stacks follow one another in the order of their tree.
std::vector<ThreadHistory> thread_histories(const Profile& profile);

}  // namespace pystack
