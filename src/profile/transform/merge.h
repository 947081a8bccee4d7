#pragma once

#include "base/result.h"
#include "profile/profile.h"

namespace pystack {

// Fails if they weigh different things. Also if both are known, and differ in their mode, or in being of tasks or of
// threads.
Result<void> check_same_kind(const Recording& a, const Recording& b);

// Also if one has amounts that cannot be added to what the other has.
Result<void> check_alike(const Recording& a, const Recording& b);

// Adds the samples of `from`, each with its weight. Timelines are placed by the wall clock. Refuses, and changes
// nothing, if they are not alike. If only one is timed, its samples become counts of ticks, as in a collapsed file.
//
// A label on which they disagree becomes a tag of their samples. It also goes into the names of their threads, since
// other hosts have the same ids.
Result<void> merge(Profile& into, const Profile& from);

}  // namespace pystack
