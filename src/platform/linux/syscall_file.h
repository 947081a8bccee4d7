#pragma once

#include <cstdint>
#include <string_view>

#include "arch/linux_calls.h"

namespace pystack::platform {

// The content of /proc/PID/task/TID/syscall. See proc_pid_syscall(5).
struct SyscallFile {
  enum class State : std::uint8_t {
    Unknown,  // The file could not be read, or is in none of the kernel's three forms.
    Running,  // The thread is on a CPU or waits for one. The kernel then gives neither the call nor the registers.
    Blocked,  // In a system call, or outside any, as in a page fault or a stop.
  };

  State state = State::Unknown;
  SystemCall call = {};
  Address sp = 0;
  Address pc = 0;

  bool operator==(const SyscallFile&) const = default;
};

// The three forms are "running", "-1 SP PC" and "NUMBER ARG1 ... ARG6 SP PC". All but the first number are in
// hexadecimal, with "0x".
SyscallFile parse_syscall_file(std::string_view text);

}  // namespace pystack::platform
