#pragma once

#include "base/result.h"
#include "profile/profile.h"

namespace pystack {

// Fails if both are known, and differ in their mode or rate.
Result<void> check_alike(const Recording& a, const Recording& b);

// Adds the samples of `from`. Timelines are placed by the wall clock. Refuses, and changes nothing, if they are
// not alike. If either does not say how it was recorded, neither does the result.
Result<void> merge(Profile& into, const Profile& from);

}  // namespace pystack
