#pragma once

#include <ctime>
#include <optional>

#include "platform/posix/descriptor.h"
#include "target/host.h"

// What the scheduler counts for each thread and process. Times lag: for a thread that is on a CPU, they advance only at
// the scheduler's ticks.
namespace pystack::platform {

// The first and third number of a thread's `schedstat`. Both are zero if it has ended, or the kernel keeps none.
struct Schedstat {
  std::uint64_t nanoseconds = 0;  // On a CPU.
  std::uint64_t arrivals = 0;     // How often the thread got a CPU.

  bool operator==(const Schedstat&) const = default;
};

// From a thread's `status`.
struct Departures {
  bool is_runnable = false;       // The state R: on a CPU, or in the run queue.
  std::uint64_t sleeps = 0;       // `voluntary_ctxt_switches`.
  std::uint64_t preemptions = 0;  // `nonvoluntary_ctxt_switches`.

  // How often the thread has left a CPU. While it is on one, that is one less than its arrivals.
  [[nodiscard]] std::uint64_t count() const { return sleeps + preemptions; }
};

// `kept` is as for `poll_task_file`.
Schedstat read_schedstat(Pid pid, Pid tid, Descriptor& kept);
Departures read_departures(Pid pid, Pid tid, Descriptor& kept);

// A process's CPU clock: the sum over its threads, those that have ended too.
class ProcessClock {
 public:
  explicit ProcessClock(Pid pid);

  // False if the id was a thread's, or nobody's.
  explicit operator bool() const { return id_.has_value(); }

  [[nodiscard]] std::optional<Duration> time() const;

 private:
  std::optional<clockid_t> id_;
};

}  // namespace pystack::platform
