#pragma once

#include "profile/profile.h"

namespace pystack {

// Keeps only the waits for the GIL and for locks, and gives each the stack that the holder had then. The tags stay
// those of the waiter.
void blame_holders(Profile& profile);

}  // namespace pystack
