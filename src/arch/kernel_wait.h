#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "base/address.h"

namespace pystack {

// What the operating system says that a thread waits for.
struct KernelWait {
  enum class Kind : std::uint8_t {
    Unknown,  // It does not say.
    None,     // The thread is on a CPU, or waits for one.
    Futex,    // A change at `address`. Every lock and condition ends up here.
    Sleep,
    Child,
    Io,
    Other,
  };

  Kind kind = Kind::Unknown;
  std::string_view call = {};  // The name of the system call. Empty if it is in none that we know.
  Address address = 0;
  bool timed = false;  // Of a futex: the wait ends by itself.
  bool uninterruptible = false;
  Pid child = 0;  // As the target knows it. 0 for any child.
  std::vector<int> descriptors = {};

  bool operator==(const KernelWait&) const = default;
};

}  // namespace pystack
