#pragma once

#include <memory>

#include "platform/macos/logic/task_ports.h"
#include "target/target.h"

namespace pystack::platform::macos {

// This succeeds even for a process that we may not read. Its reads then fail with Denied.
Result<std::unique_ptr<Target>> open_task(Kernel& kernel, TaskPorts& ports, Pid pid);

}  // namespace pystack::platform::macos
