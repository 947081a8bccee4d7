#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "base/address.h"

namespace pystack {

class Target;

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

struct SystemCall {
  std::int64_t number = -1;  // Negative if the thread is in none.
  std::array<std::uint64_t, 6> arguments{};
};

// What a thread that is blocked in this call of Linux waits for. Calls have the numbers of this build's CPU. Sets of
// descriptors are read from `target`.
KernelWait wait_in_linux_call(const SystemCall& call, Target& target);

}  // namespace pystack
