#pragma once

#include <string>
#include <vector>

#include "base/result.h"
#include "platform/windows/spawn.h"

namespace pystack::platform {

// How to start the user's command so that it gets just these arguments. A bare name is looked for in the folders of
// PATH alone, with each extension of PATHEXT.
Result<Spawn> spawn_for(const std::vector<std::string>& command);

}  // namespace pystack::platform
