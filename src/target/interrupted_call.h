#pragma once

#include <optional>

#include "arch/cpu.h"
#include "base/result.h"
#include "target/kernel_wait.h"

namespace pystack {

// The call from which Linux woke a thread in order to stop it or to dump it, by the registers that it had then.
// Nothing if it was not blocked. Fails if only its code could tell, and that cannot be read.
Read<std::optional<SystemCall>> interrupted_linux_call(const x86_64::LinuxRegisters& words, Target& target);
Read<std::optional<SystemCall>> interrupted_linux_call(const aarch64::LinuxRegisters& words, Target& target);

// Whether a thread that Linux has stopped at `pc`, and shows in no call, may have been woken from one all the same.
bool may_hide_linux_call(Address pc, Target& target);

}  // namespace pystack
