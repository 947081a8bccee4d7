#pragma once

#include "profile/profile.h"

namespace pystack {

// Gives the state `idle` to the threads without Python frames that wait for work, as those of BLAS and OpenMP mostly
// do. Only the names of their native frames show that, since they may spin meanwhile. There is one such thread for each
// CPU, so they would top every table. None counts as idle in a mode that records no waits.
Profile with_idle_pools_marked(Profile profile);

}  // namespace pystack
