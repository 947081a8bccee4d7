#pragma once

#include <vector>

#include "profile/profile.h"

namespace pystack {

struct FunctionTotal {
  FunctionId function = 0;
  Tally own;    // Samples in which it is the innermost frame.
  Tally total;  // Samples with it anywhere on the stack. Recursion counts once.
};

// The functions and markers that were sampled, sorted by own weight, largest first.
std::vector<FunctionTotal> function_totals(const Profile& profile);

}  // namespace pystack
