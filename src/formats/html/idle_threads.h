#pragma once

#include <vector>

#include "profile/profile.h"
#include "profile/threads.h"

namespace pystack {

// The threads that spent nearly all their time in a wait that libraries/idle.h knows, and that the report hides at
// first. What a process's main thread waits for may be the very thing that is slow, so a main thread is idle only
// while it joins other threads, or is a pool's worker without a job. Modes that record no waits have no idle threads.
std::vector<ProfiledThread> find_idle_threads(const Profile& profile);

}  // namespace pystack
