#pragma once

#include <optional>

#include "dump/capture/dump.h"

namespace pystack {

// Combines what the Python stack says about a wait, if anything, with what the kernel says. For a task, `kernel` is
// empty.
DumpedWait describe_wait(const std::optional<python::Wait>& wait, const KernelWait& kernel, Target& target,
                         Secrets secrets);

// Adjusts the wait of a thread in a stopped process. Outside a system call, the thread waits only for the stop to end.
void apply_stop_reason(std::optional<DumpedWait>& wait, const KernelWait& kernel, StopReason stop_reason);

}  // namespace pystack
