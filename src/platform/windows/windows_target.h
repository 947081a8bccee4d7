#pragma once

#include <memory>

#include "target/target.h"

namespace pystack::platform {

Result<std::unique_ptr<Target>> open_process(Pid pid);

}  // namespace pystack::platform
