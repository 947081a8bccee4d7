#pragma once

#include "profile/profile.h"

namespace pystack {

// For a recording that our Python package has started from within the target. Drops the samples in which the package
// starts or stops the sampler, and begins the stacks of `%%pystack` at the cell.
Profile without_python_package(Profile profile);

}  // namespace pystack
