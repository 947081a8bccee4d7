#pragma once

#include <optional>

#include "base/integer_map.h"
#include "platform/linux/scheduler_counts.h"
#include "platform/posix/descriptor.h"
#include "target/target.h"

namespace pystack::platform {

// What the scheduler says about the threads of one process and the CPUs, from their files in /proc.
class CpuUse {
 public:
  explicit CpuUse(Pid pid) : pid_(pid) {}

  // As in `Target`.
  CpuState state_of(Pid tid);
  bool read_times(CpuTimes& times);

 private:
  // A thread, when it was last asked about.
  struct Thread {
    Descriptor schedstat_file;
    Descriptor status_file;
    Descriptor sched_file;
    Schedstat statistics = {};
    Departures departures = {};
    bool is_on_cpu = false;
    bool is_known = false;
  };

  std::optional<bool> ran_until_we_woke(Pid tid, Thread& thread);

  Pid pid_;
  ProcessClock clock_{pid_};
  IntegerMap<Thread> threads_;
  Descriptor own_sched_file_;
};

}  // namespace pystack::platform
