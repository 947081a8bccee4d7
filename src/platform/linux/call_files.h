#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "base/address.h"
#include "platform/posix/descriptor.h"

namespace pystack::platform {

// Reads the two files of /proc that tell of a thread's system calls, and remembers why one could not be read.
//
// CAP_SYS_PTRACE does not open them, since their mode admits only the owner. Some sandboxes and kernels lack them.
class CallFiles {
 public:
  explicit CallFiles(Pid pid) : pid_(pid) {}

  // Both are as `poll_task_file`. The text is valid until the next call.
  std::string_view syscall(Pid tid, Descriptor& kept) { return read(tid, "syscall", kept, lacks_syscall_); }
  std::string_view io(Pid tid, Descriptor& kept) { return read(tid, "io", kept, lacks_io_); }

  // As `Target::warnings`. Empty until a file was wanted and could not be had.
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
