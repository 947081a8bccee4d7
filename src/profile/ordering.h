#pragma once

#include <cstdint>
#include <vector>

#include "profile/profile.h"

namespace pystack {

struct KeyedTally {
  SampleKey key;
  Tally tally;
};

// Returns the position of each StackId in a depth-first walk of the tree, so that stacks with the same callers are
// adjacent. Callees are ordered by id, or by `frame_ranks`, which is indexed by FrameId.
std::vector<std::uint32_t> tree_order(const StackTable& stacks, const std::vector<std::uint32_t>& frame_ranks = {});

// The tallies by tag set, and within a tag set in the tree's order.
std::vector<KeyedTally> ordered_tallies(const Profile& profile);

}  // namespace pystack
