#pragma once

#include <vector>

#include "profile/profile.h"

namespace pystack {

struct FunctionTotal {
  FunctionId function = 0;
  Tally own;    // Samples in which it is the innermost frame.
  Tally total;  // Samples that hold it. Recursion counts once.
};

// The functions and markers that were sampled, by falling own weight.
std::vector<FunctionTotal> function_totals(const Profile& profile);

}  // namespace pystack
