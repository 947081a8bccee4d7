#pragma once

#include <string>
#include <vector>

#include "base/result.h"
#include "platform/windows/spawn.h"

namespace pystack::platform {

// Builds a command line from which the user's command parses exactly these arguments. A bare name is searched for only
// in the folders of PATH, with each extension of PATHEXT.
Result<Spawn> spawn_for(const std::vector<std::string>& command);

}  // namespace pystack::platform
