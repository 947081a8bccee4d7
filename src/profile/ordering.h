#pragma once

#include <cstdint>
#include <vector>

#include "profile/profile.h"

namespace pystack {

struct KeyedTally {
  SampleKey key;
  Tally tally;
};

// By StackId: its place in a depth-first walk of the tree, so that stacks with the same callers are neighbours. The
// callees of a stack come in the order of their ids, or by `frame_ranks`, which has a number for each FrameId.
std::vector<std::uint32_t> tree_order(const StackTable& stacks, const std::vector<std::uint32_t>& frame_ranks = {});

// The tallies by tag set, and within a tag set in the tree's order.
std::vector<KeyedTally> ordered_tallies(const Profile& profile);

}  // namespace pystack
