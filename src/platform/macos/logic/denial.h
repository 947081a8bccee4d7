#pragma once

#include <string>

#include "platform/macos/logic/kernel.h"

namespace pystack::platform::macos {

// Why the kernel gives that user no port to the process, and what to do about it.
std::string explain_denial(Kernel& kernel, Pid pid, std::uint32_t our_user);

// The same, when the kernel has given no answer.
std::string explain_silence(Pid pid);

// Whether its signature closes it even to root, while its name and its files show that it is no Python: /bin/sh, say.
bool is_closed_and_not_python(Kernel& kernel, Pid pid);

}  // namespace pystack::platform::macos
