#pragma once

#include <memory>

#include "platform/linux/pause_guard.h"
#include "platform/linux/process_memory.h"
#include "target/native_view.h"

namespace pystack::platform {

// `memory`, `calls` and `guard` must outlive the view.
std::unique_ptr<NativeView> open_native_view(Pid pid, const ProcessMemory& memory, CallFiles& calls, PauseGuard& guard);

}  // namespace pystack::platform
