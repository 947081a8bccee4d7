#pragma once

#include <optional>

#include "arch/cpu.h"
#include "arch/linux_calls.h"
#include "base/result.h"

namespace pystack {

// The system call that Linux interrupted in order to stop a thread or to dump core, recovered from the thread's saved
// registers. Returns nullopt if the thread was not blocked in a call. On aarch64 the answer depends on the instructions
// around the program counter, and this fails if `read` cannot get them.
Read<std::optional<SystemCall>> interrupted_linux_call(const x86_64::LinuxRegisters& words, const MemoryReader& read);
Read<std::optional<SystemCall>> interrupted_linux_call(const aarch64::LinuxRegisters& words, const MemoryReader& read);

// Whether a thread that is stopped at `pc` may have been blocked in a system call, although /proc shows none. That
// happens on aarch64, where the kernel clears the call's number before it stops the thread.
bool may_hide_linux_call(Address pc, const MemoryReader& read);

}  // namespace pystack
