#pragma once

#include <csignal>

#include "target/host.h"

namespace pystack::platform::macos {

// As `take_signal`, for a system without `sigtimedwait`. A signal may wait some milliseconds.
int poll_for_signal(const sigset_t& signals, Duration limit);

}  // namespace pystack::platform::macos
