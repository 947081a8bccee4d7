#pragma once

#include <optional>

#include "base/integer_map.h"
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
  // The first and third number of `schedstat`. Both are zero if the kernel does not keep them.
  struct Statistics {
    std::uint64_t nanoseconds = 0;
    std::uint64_t arrivals = 0;  // How often the thread got a CPU.

    bool operator==(const Statistics&) const = default;
  };

  // A thread, when it was last asked about.
  struct Thread {
    Descriptor schedstat_file;
    Descriptor status_file;
    Descriptor sched_file;
    Statistics statistics = {};
    std::uint64_t sleeps = 0;       // `voluntary_ctxt_switches`.
    std::uint64_t preemptions = 0;  // `nonvoluntary_ctxt_switches`.
    bool is_on_cpu = false;
    bool is_known = false;
  };

  Statistics read_statistics(Pid tid, Thread& thread) const;
  std::optional<bool> ran_until_we_woke(Pid tid, Thread& thread);

  Pid pid_;
  IntegerMap<Thread> threads_;
  std::vector<char> status_text_;
  Descriptor own_sched_file_;
};

}  // namespace pystack::platform
