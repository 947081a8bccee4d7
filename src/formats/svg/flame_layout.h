#pragma once

#include <cstdint>
#include <vector>

#include "profile/profile.h"

namespace pystack {

// A frame in the graph. Along the x axis it covers the weight from `start` to `start + tally.weight`.
struct FlameBox {
  FrameId frame = 0;
  std::uint32_t depth = 0;  // 1 for an outermost frame.
  Weight start = 0;
  Tally tally{};
};

struct FlameLayout {
  std::vector<FlameBox> boxes;  // Each is followed by its callees, which are in the order of their names.
  Tally total;
  std::uint32_t depth = 0;     // Of the deepest box.
  std::uint64_t left_out = 0;  // Boxes beyond the limit. Their samples still count in their callers.
  Tally widest_left_out;
};

// Keeps at most `max_boxes`: the widest, and among equally wide ones those nearest to the root. Boxes that tie in both
// are kept or left out together, so that no name is favoured.
FlameLayout lay_out_flames(const Profile& profile, std::size_t max_boxes);

}  // namespace pystack
