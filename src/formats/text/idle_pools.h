#pragma once

#include <vector>

#include "profile/profile.h"

namespace pystack {

// Indexed by StackId: whether the stack is that of a thread without Python frames which waits for work, as those of
// BLAS and OpenMP mostly do. There is one such thread for each CPU, so they would top every table. None counts as idle
// in a mode that records no waits, or if the profile has no other samples.
std::vector<bool> find_idle_pool_stacks(const Profile& profile);

}  // namespace pystack
