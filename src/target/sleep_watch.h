#pragma once

#include <cstdint>
#include <optional>

namespace pystack {

// Tells cheaply whether one thread, or any thread of a process, has had a CPU.
class SleepWatch {
 public:
  SleepWatch() = default;
  SleepWatch(const SleepWatch&) = delete;
  SleepWatch& operator=(const SleepWatch&) = delete;
  virtual ~SleepWatch() = default;

  // A number that stays the same as long as no watched thread gets a CPU, or nullopt while one may be on a CPU. The
  // watch of a single thread makes no system call for this, so it can be asked for every thread at every tick.
  virtual std::optional<std::uint64_t> run_counter() = 0;
};

}  // namespace pystack
