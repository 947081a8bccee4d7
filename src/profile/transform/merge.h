#pragma once

#include "base/result.h"
#include "profile/profile.h"

namespace pystack {

// Fails if they weigh different things. Also if both are known, and differ in their mode, or in being of tasks or of
// threads.
Result<void> check_same_kind(const Recording& a, const Recording& b);

// Also if they differ in their rate, or in any other way that makes their counts unfit to be added.
Result<void> check_alike(const Recording& a, const Recording& b);

// Adds the samples of `from`. Timelines are placed by the wall clock. Refuses, and changes nothing, if they are
// not alike. If either does not say how it was recorded, neither does the result. A label on which they
// disagree goes into the names of their threads, since other hosts have the same ids.
Result<void> merge(Profile& into, const Profile& from);

}  // namespace pystack
