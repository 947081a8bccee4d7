#pragma once

#include <memory>
#include <string_view>

#include "platform/linux/pause_guard.h"
#include "platform/linux/process_memory.h"
#include "target/native_view.h"

namespace pystack::platform {

// The view refers to `memory` and `guard`.
std::unique_ptr<NativeView> open_native_view(Pid pid, const ProcessMemory& memory, PauseGuard& guard);

// As `NativeView::mappings`, from a `maps` file. `executable` is the path of the process's program.
std::vector<Mapping> parse_mappings(std::string_view maps, std::string_view executable);

}  // namespace pystack::platform
