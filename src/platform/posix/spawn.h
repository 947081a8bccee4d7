#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/address.h"
#include "base/result.h"

namespace pystack::platform {

// Starts the command, searching PATH as a shell would, and returns once its exec has succeeded. Under sudo it runs as
// the user who called sudo. Each "NAME=value" of `variables` overrides our environment.
//
// `prepare` runs in the child, as that user, and returns false with errno set if it fails. We may have other threads at
// the fork, so it must neither allocate nor take a lock.
Result<Pid> spawn(std::vector<std::string> command, const std::function<bool()>& prepare,
                  std::vector<std::string> variables = {});

}  // namespace pystack::platform
