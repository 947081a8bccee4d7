#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "base/address.h"
#include "platform/linux/syscall_file.h"
#include "platform/posix/descriptor.h"

namespace pystack::platform {

// Reads /proc/PID/task/TID/syscall and /proc/PID/task/TID/io, and remembers why either could not be read.
//
// CAP_SYS_PTRACE is not enough to open them, since their mode admits only the owner. Some sandboxes and kernels lack
// them.
class CallFiles {
 public:
  explicit CallFiles(Pid pid) : pid_(pid) {}

  // `kept` holds the file open between calls, as in `poll_task_file`.
  SyscallFile syscall(Pid tid, Descriptor& kept) {
    return parse_syscall_file(read(tid, "syscall", kept, lacks_syscall_));
  }

  // The text is valid until the next call of either method, and is empty if the file cannot be read.
  std::string_view io(Pid tid, Descriptor& kept) { return read(tid, "io", kept, lacks_io_); }

  // As `Target::warnings`. Empty until a read has failed.
  [[nodiscard]] std::vector<std::string> warnings() const;

 private:
  std::string_view read(Pid tid, std::string_view name, Descriptor& kept, bool& is_lacking);

  Pid pid_;
  bool are_closed_ = false;
  bool lacks_syscall_ = false;
  bool lacks_io_ = false;
  std::array<char, 256> text_{};
};

}  // namespace pystack::platform
