#pragma once

#include "base/result.h"
#include "profile/profile.h"

namespace pystack {

// Adds the samples of `from`. Timelines are placed by the wall clock. Refuses, and changes nothing, if the modes or
// the rates differ. If either does not say how it was recorded, neither does the result.
Result<void> merge(Profile& into, const Profile& from);

}  // namespace pystack
