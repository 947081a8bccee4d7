#pragma once

#include <sys/uio.h>

#include <array>
#include <optional>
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
  [[nodiscard]] bool was_replaced();

  [[nodiscard]] bool uses_file() const { return !has_system_call_; }

  // As `live_thread`.
  [[nodiscard]] Pid thread() const { return thread_; }

 private:
  // The bytes that the kernel draws at each exec and puts on the new stack: AT_RANDOM in getauxval(3).
  struct RandomBytes {
    Address address = 0;
    std::array<std::byte, 16> bytes{};
  };

  std::optional<RandomBytes> find_random_bytes();
  Read<void> read_one(Address address, std::span<std::byte> into);
  [[nodiscard]] Read<void> read_file(std::span<ReadRequest> requests) const;

  Pid pid_;
  Pid thread_;
  bool has_system_call_ = true;
  std::vector<iovec> local_;
  std::vector<iovec> remote_;

  // Either tells of an exec. The file is /proc/PID/mem, which stays with the address space that it was opened on. The
  // bytes stand in where it is closed to us, or we have no room to keep it.
  Descriptor file_;
  std::optional<RandomBytes> random_;
};

}  // namespace pystack::platform
