#pragma once

#include <string>

#include "platform/macos/logic/kernel.h"

namespace pystack::platform::macos {

// Why the kernel gives that user no port to the process, and what to do about it.
std::string explain_denial(Kernel& kernel, Pid pid, std::uint32_t our_user);

// The message for a `task_for_pid` that has not returned in time.
std::string explain_silence(Pid pid);

// Whether the process's code signature denies access even to root, while its name and mapped files show that it is not
// Python. /bin/sh is an example.
bool is_closed_and_not_python(Kernel& kernel, Pid pid);

}  // namespace pystack::platform::macos
