#pragma once

#include "base/result.h"
#include "profile/profile.h"

namespace pystack {

// Fails if the recordings measure different quantities. If both are timed, also fails if they state different modes, or
// if one is of tasks and the other of threads.
Result<void> check_same_kind(const Recording& a, const Recording& b);

// Like `check_same_kind`, and also fails if one has amounts that cannot be added to the other's weights.
Result<void> check_alike(const Recording& a, const Recording& b);

// Adds the samples of `from`, each with its weight. Timelines are aligned by the wall clock. If `check_alike` fails,
// returns its error and changes nothing. If only one profile is timed, its samples become counts of ticks, as in a
// collapsed file.
//
// A label on which the profiles disagree becomes a tag of their samples. It is also added to their thread names, since
// different hosts may have the same thread ids.
Result<void> merge(Profile& into, const Profile& from);

}  // namespace pystack
