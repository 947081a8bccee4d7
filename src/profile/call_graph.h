#pragma once

#include <vector>

#include "profile/profile.h"

namespace pystack {

// The samples in which one line calls one function.
struct CallEdge {
  FrameId caller = 0;
  FunctionId callee = 0;
  Tally own{};        // The callee is the innermost frame.
  Tally total{};      // Each sample counts once, however often its stack has this call.
  Tally outermost{};  // The part of `total` in which the call is not recursive: the callee is not among its callers.
};

// In the order in which a depth-first walk of the stacks meets them.
std::vector<CallEdge> call_edges(const Profile& profile);

}  // namespace pystack
