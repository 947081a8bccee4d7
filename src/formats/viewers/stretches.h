#pragma once

#include <cstdint>
#include <vector>

#include "profile/profile.h"

namespace pystack {

// Samples of one stack, and the time over which they are spread, in milliseconds since the start of the recording.
struct Stretch {
  StackId stack = kEmptyStack;
  double start = 0;
  double end = 0;
  std::uint64_t count = 0;
  std::uint64_t ticks = 0;  // Of that time. Tasks can have more samples than ticks.
};

struct ThreadHistory {
  ThreadIndex thread = kAnyThread;
  std::vector<Stretch> stretches;  // By their start. Those of the same time are neighbours.
};

// The time of one sample. Where the profile does not say, viewers that need a time get one millisecond.
double sample_milliseconds(const Recording& recording);

// Every sample, by thread. Without a timeline, each thread's stacks follow one another in the order of their tree.
std::vector<ThreadHistory> thread_histories(const Profile& profile);

}  // namespace pystack
