#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "base/address.h"

namespace pystack {

// What the operating system says that a thread waits for.
struct KernelWait {
  enum class Kind : std::uint8_t {
    Unknown,  // The system does not say.
    None,     // The thread is on a CPU, or waits for one.
    Futex,    // For the futex at `address`. Every lock and condition variable blocks this way.
    Sleep,
    Child,
    Io,
    Other,
  };

  Kind kind = Kind::Unknown;
  std::string_view call = {};  // The name of the system call. Empty if the thread is in none that we know.
  Address address = 0;
  bool timed = false;  // For a futex, poll, select and epoll: the wait has a timeout.
  bool uninterruptible = false;
  Pid child = 0;  // In the target's pid namespace. 0 for any child.
  std::vector<int> descriptors = {};
  bool is_private = false;    // The futex has FUTEX_PRIVATE_FLAG, so no other process can wake it.
  bool may_be_mutex = false;  // It is a plain FUTEX_WAIT for the value 2, which is how glibc waits for a mutex.

  bool operator==(const KernelWait&) const = default;
};

}  // namespace pystack
