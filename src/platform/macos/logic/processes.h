#pragma once

#include <memory>
#include <string>

#include "platform/macos/logic/kernel.h"
#include "target/host.h"

namespace pystack::platform::macos {

// `timeout` is how long it waits for a task port.
std::unique_ptr<ProcessTree> process_tree_of(Kernel& kernel, Duration timeout);

// For another user's process, returns only the program's name. That is empty if the process has ended.
std::vector<std::string> arguments_of(Kernel& kernel, Pid pid);

}  // namespace pystack::platform::macos
