#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/address.h"
#include "base/result.h"

namespace pystack::platform {

// Starts the command, found as a shell would, and returns once it has replaced the child. `prepare` runs in the
// child before that, and gives false, with errno set, if it fails.
Result<Pid> spawn(std::vector<std::string> command, const std::function<bool()>& prepare);

}  // namespace pystack::platform
