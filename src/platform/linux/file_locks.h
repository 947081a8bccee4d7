#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/address.h"

namespace pystack::platform {

// A line of /proc/locks, or a `lock:` line of /proc/PID/fdinfo/NUMBER. See proc_locks(5).
struct FileLock {
  std::uint64_t number = 0;  // In /proc/locks, a waiter has the number of the lock that it waits for.
  bool is_waiter = false;
  std::string kind;   // "FLOCK", "POSIX" or "OFDLCK".
  Pid pid = 0;        // 0 for an OFDLCK, and for a process outside our pid namespace.
  std::string place;  // The device, the inode and the range of bytes.
  std::uint64_t inode = 0;
};

// Lines that do not start with `prefix` are skipped.
std::vector<FileLock> parse_file_locks(std::string_view text, std::string_view prefix = {});

}  // namespace pystack::platform
