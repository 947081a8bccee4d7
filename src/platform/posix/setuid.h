#pragma once

#include <string_view>

#include "base/result.h"

namespace pystack::platform {

// Fails if our effective user or group is not the caller's. The message ends with `safe_ways`.
Result<void> refuse_setuid(std::string_view safe_ways);

}  // namespace pystack::platform
