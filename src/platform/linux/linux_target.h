#pragma once

#include <memory>

#include "base/result.h"
#include "target/target.h"

namespace pystack::platform {

// `pid` may also be the id of any thread of the process.
Result<std::unique_ptr<Target>> open_process(Pid pid);

}  // namespace pystack::platform
