#pragma once

#include <cstdint>
#include <optional>

namespace pystack {

// Follows one thread's turns on a CPU.
class SleepWatch {
 public:
  SleepWatch() = default;
  SleepWatch(const SleepWatch&) = delete;
  SleepWatch& operator=(const SleepWatch&) = delete;
  virtual ~SleepWatch() = default;

  // A number that stays the same for as long as the thread has no CPU. Nothing while it may have one. It takes no
  // system call, and so may be asked of every thread at every tick.
  virtual std::optional<std::uint64_t> stamp() = 0;
};

}  // namespace pystack
