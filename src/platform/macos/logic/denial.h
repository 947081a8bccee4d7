#pragma once

#include <string>

#include "platform/macos/logic/kernel.h"

namespace pystack::platform::macos {

// Why the kernel gives that user no port to the process, and what to do about it.
std::string explain_denial(Kernel& kernel, Pid pid, std::uint32_t our_user);

// Whether it is one of Apple's programs that only start others, such as /bin/sh. Nobody may read those, and none runs
// Python.
bool is_apples_launcher(Kernel& kernel, Pid pid);

}  // namespace pystack::platform::macos
