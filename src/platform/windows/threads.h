#pragma once

#include <map>
#include <optional>

#include "platform/windows/process.h"
#include "target/host.h"

namespace pystack::platform {

// The threads of one process. Each is opened once, which keeps its id from being given to another.
class Threads {
 public:
  explicit Threads(const Process& process) : process_(process) {}

  // Oldest first.
  std::vector<Pid> list();

  // A cached handle with query rights only. Null if the thread has ended or belongs to another process, which must be
  // checked because ids come from the target's memory.
  HANDLE find(Pid tid);

  // Another handle, with these rights. Null if `find` gives null, or they are refused.
  Handle open(Pid tid, DWORD rights);

  // As `Target::is_running`.
  bool is_running(Pid tid);

  // In user and in kernel mode. It grows in steps of the clock interrupt, which are 15.6 ms by default.
  std::optional<Duration> cpu_time_of(Pid tid);

  std::string name_of(Pid tid);

 private:
  bool is_in_system_call(Pid tid);

  const Process& process_;
  std::map<Pid, Handle> open_;
  std::size_t next_sweep_ = 0;  // When `open_` reaches this size, the handles of ended threads are closed.
};

// Calls GetThreadContext, which also waits until a thread that is being suspended has left its CPU.
std::optional<cpu::Registers> registers_of(HANDLE thread);

}  // namespace pystack::platform
