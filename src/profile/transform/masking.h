#pragma once

#include "profile/profile.h"

namespace pystack {

// Masks the command line and the source text of a profile that was saved with its secrets.
void mask_secrets(Profile& profile);

}  // namespace pystack
