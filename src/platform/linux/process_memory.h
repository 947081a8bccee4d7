#pragma once

#include <sys/uio.h>

#include <span>
#include <vector>

#include "platform/posix/descriptor.h"
#include "target/target.h"

namespace pystack::platform {

// Reads another process's memory.
class ProcessMemory {
 public:
  explicit ProcessMemory(Pid pid);

  // As `Target::read` and `Target::was_replaced`.
  Read<void> read(std::span<ReadRequest> requests);
  [[nodiscard]] bool was_replaced() const;

  [[nodiscard]] bool uses_file() const { return !has_system_call_; }

  // As `live_thread`.
  [[nodiscard]] Pid thread() const { return thread_; }

 private:
  [[nodiscard]] Read<void> read_file(std::span<ReadRequest> requests) const;

  Pid pid_;
  Pid thread_;
  bool has_system_call_ = true;
  Descriptor file_;  // /proc/PID/mem, which stays with the address space that it was opened on.
  std::vector<iovec> local_;
  std::vector<iovec> remote_;
};

}  // namespace pystack::platform
