#pragma once

#include <cstdint>
#include <optional>

namespace pystack {

// Where a thread stands with the CPUs. "Since" is since it was last asked about.
enum class CpuState : std::uint8_t {
  Off,               // It sleeps, or has had no CPU since.
  Running,           // On a CPU; or in the run queue, if the system does not tell those apart.
  Preempted,         // In the run queue. It was preempted just now; or since, and has not slept.
  Queued,            // In the run queue. It has been preempted since, but not just now.
  Woken,             // In the run queue. It has slept since, and has not been preempted.
  PreemptedOrWoken,  // In the run queue. Both have happened since, in an order that is not known.
};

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

  // For the watch of a single thread: why it was off the CPU at the last `run_counter`. That is `Preempted` if it made
  // way for us, `Queued` if for someone else, and `PreemptedOrWoken` if it is not known for whom. Otherwise it is
  // `Off`: a watch does not see that a thread has been woken.
  virtual CpuState departure() { return CpuState::Off; }

  // For the watch of `Target::watch_waits`, after a `run_counter` that found the thread asleep: a hash of the place and
  // the first arguments of its system call. With the same one, it is in the same wait. Zero if it is not known.
  virtual std::uint64_t wait_key() { return 0; }
};

}  // namespace pystack
