#pragma once

#include <memory>

#include "base/result.h"
#include "target/target.h"

namespace pystack::platform {

// The id of a thread stands for its process.
Result<std::unique_ptr<Target>> open_process(Pid pid);

}  // namespace pystack::platform
