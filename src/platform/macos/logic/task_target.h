#pragma once

#include <memory>

#include "platform/macos/logic/task_ports.h"
#include "target/target.h"

namespace pystack::platform::macos {

// A process that is closed to us opens too. To read it then fails with Denied.
Result<std::unique_ptr<Target>> open_task(Kernel& kernel, TaskPorts& ports, Pid pid);

}  // namespace pystack::platform::macos
