#pragma once

#include <cstdint>
#include <optional>

namespace pystack {

// Tells cheaply whether one thread has had a CPU.
class SleepWatch {
 public:
  SleepWatch() = default;
  SleepWatch(const SleepWatch&) = delete;
  SleepWatch& operator=(const SleepWatch&) = delete;
  virtual ~SleepWatch() = default;

  // A number that stays the same as long as the thread gets no CPU, or nullopt while it may be on one. This makes no
  // system call, so it can be called for every thread at every tick.
  virtual std::optional<std::uint64_t> run_counter() = 0;
};

}  // namespace pystack
