#pragma once

#include <optional>

#include "dump/capture/dump.h"

namespace pystack {

// Whether the thread sleeps on a part of that interpreter's GIL.
bool waits_for_gil(const KernelWait& kernel, const python::Interpreter& interpreter);

// Joins what the stack says of a wait, if anything, to what the kernel says of it, if it is a thread's.
DumpedWait describe_wait(const std::optional<python::Wait>& wait, const KernelWait& kernel, Target& target,
                         Secrets secrets);

// A thread that was stopped outside a system call waits for nothing but the end of the stop.
void note_halt(std::optional<DumpedWait>& wait, const KernelWait& kernel, Halt halt);

}  // namespace pystack
