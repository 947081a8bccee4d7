#pragma once

#include <optional>

#include "dump/capture/dump.h"

namespace pystack {

constexpr const char* kUnknownFutex = "for a lock or a condition of native code";

// Combines what the Python stack says about a wait, if anything, with what the kernel says. For a task, `kernel` is
// empty.
DumpedWait describe_wait(const std::optional<python::Wait>& wait, const KernelWait& kernel, Target& target,
                         Secrets secrets);

// If the thread waits for a mutex of glibc: the thread that has it, or 0 if the process has no such thread any more.
std::optional<Pid> owner_of_mutex(const KernelWait& kernel, Target& target);

// Adjusts the wait of a thread in a stopped process. Outside a system call, the thread waits only for the stop to end.
void apply_stop_reason(std::optional<DumpedWait>& wait, const KernelWait& kernel, StopReason stop_reason);

}  // namespace pystack
