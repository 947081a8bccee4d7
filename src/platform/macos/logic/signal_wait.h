#pragma once

#include <csignal>

#include "target/host.h"

namespace pystack::platform::macos {

// Implements `take_signal` by polling, for a system without `sigtimedwait`. A signal may be noticed 10 ms late.
int poll_for_signal(const sigset_t& signals, Duration limit);

}  // namespace pystack::platform::macos
