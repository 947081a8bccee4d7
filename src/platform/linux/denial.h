#pragma once

#include <string>

#include "base/address.h"

namespace pystack::platform {

// Why we may not read that process, and what to do about it.
std::string explain_denial(Pid pid);

}  // namespace pystack::platform
