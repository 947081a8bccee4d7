#pragma once

#include <map>
#include <optional>

#include "target/host.h"

namespace pystack::platform {

// Tells how long ago a thread last ran.
//
// `se.exec_start` in its `sched` file is that instant, but on the clock of its CPU's run queue, which leaves out stolen
// time and so differs from CPU to CPU. To read such a clock, we run on that CPU for a moment and read our own file.
class SleepAge {
 public:
  // As `KernelView::time_asleep`. Nothing if we may not run on the thread's CPU.
  std::optional<Duration> of(Pid pid, Pid tid);

 private:
  std::map<std::uint64_t, std::optional<Duration>> offsets_;  // By CPU: its clock less the steady clock.
};

}  // namespace pystack::platform
