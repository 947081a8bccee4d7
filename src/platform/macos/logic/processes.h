#pragma once

#include <memory>
#include <string>

#include "platform/macos/logic/kernel.h"
#include "target/host.h"

namespace pystack::platform::macos {

std::unique_ptr<ProcessTree> process_tree_of(Kernel& kernel);

// Of another user's process, only the name of its program. Empty if it has ended.
std::vector<std::string> arguments_of(Kernel& kernel, Pid pid);

}  // namespace pystack::platform::macos
