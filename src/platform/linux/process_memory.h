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

  // As `Target::read`, `was_replaced` and `exec_id`.
  Read<void> read(std::span<ReadRequest> requests);
  [[nodiscard]] bool was_replaced();
  [[nodiscard]] std::uint64_t exec_id();

  [[nodiscard]] bool uses_file() const { return !has_system_call_; }

  // The thread through which we read: the first, unless that has ended. See `live_thread`.
  [[nodiscard]] Pid thread() const { return thread_; }

 private:
  // The random bytes that the kernel puts on the new stack at each exec: AT_RANDOM in getauxval(3).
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

  // Two ways to detect an exec. `file_` is /proc/PID/mem, which stays tied to the address space that it was opened on.
  // If we may not open it, or have no descriptor to spare, we check whether the AT_RANDOM bytes have changed.
  Descriptor file_;
  std::optional<RandomBytes> random_;
};

}  // namespace pystack::platform
