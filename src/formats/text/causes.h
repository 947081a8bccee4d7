#pragma once

#include <string>
#include <vector>

#include "profile/breakdown.h"

namespace pystack {

// A sentence for each route, job or test that mostly waits, the longest wait first: for what, and who holds it. Without
// any of those, the sentence is about the whole program.
std::vector<std::string> describe_causes(const Recording& recording, const Breakdown& breakdown);

}  // namespace pystack
