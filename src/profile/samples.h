#pragma once

#include <cstdint>
#include <vector>

#include "profile/profile.h"

namespace pystack {

struct SampleCount {
  ThreadIndex thread = kAnyThread;
  StackId stack = kEmptyStack;
  std::uint64_t count = 0;
};

// By StackId: its place in a depth-first walk of the tree, so that stacks with the same callers are neighbours.
std::vector<std::uint32_t> tree_order(const StackTable& stacks);

// The counts by thread, and within a thread in the tree's order.
std::vector<SampleCount> ordered_samples(const Profile& profile);

}  // namespace pystack
