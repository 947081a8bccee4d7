#pragma once

#include <functional>
#include <span>

#include "base/address.h"

namespace pystack::platform {

// As `Target::while_paused`, for threads of process `pid`.
void while_paused(Pid pid, std::span<const Pid> tids, const std::function<void(std::span<const Pid>)>& action);

}  // namespace pystack::platform
