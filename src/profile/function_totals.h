#pragma once

#include <cstdint>
#include <vector>

#include "profile/profile.h"

namespace pystack {

struct FunctionTotal {
  FunctionId function = 0;
  std::uint64_t own = 0;    // Samples in which it is the innermost frame.
  std::uint64_t total = 0;  // Samples that hold it. Recursion counts once.
};

// The functions and markers that were sampled, by falling own count.
std::vector<FunctionTotal> function_totals(const Profile& profile);

}  // namespace pystack
