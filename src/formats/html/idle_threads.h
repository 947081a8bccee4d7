#pragma once

#include <vector>

#include "profile/profile.h"
#include "profile/threads.h"

namespace pystack {

// Finds the threads that spent nearly all their time in a wait listed in libraries/idle.h. The report hides them
// initially. A main thread's wait may be exactly what is slow, so a main thread is idle only while it joins other
// threads, or is a pool worker without a job. Modes that record no waits have no idle threads.
std::vector<ProfiledThread> find_idle_threads(const Profile& profile);

}  // namespace pystack
