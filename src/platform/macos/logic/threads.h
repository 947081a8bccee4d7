#pragma once

#include <map>

#include "platform/macos/logic/kernel.h"
#include "target/native_view.h"
#include "target/target.h"

namespace pystack::platform::macos {

// The threads of one task, by id. A port to each is cached, so that querying a thread takes a single call.
class Threads {
 public:
  Threads(Kernel& kernel, PortName task) : kernel_(kernel), task_(task) {}

  // As `Target::thread_id`.
  std::optional<Pid> identify(Pid own_id, Address handle);

  // The id of the oldest thread, or 0 if there is none.
  Pid first();

  bool has(Pid tid) { return find(tid) != nullptr; }
  std::optional<ThreadActivity> activity_of(Pid tid);
  std::optional<cpu::Registers> registers_of(Pid tid);

  // As `Target::read_cpu_times`.
  bool read_cpu_times(CpuTimes& times);

  // As in `NativeView`.
  std::span<const ThreadStatus> poll_threads();
  std::optional<ThreadStatus> status_of(Pid tid);

 private:
  struct Thread {
    Port port;
    std::uint64_t time = 0;
    ThreadStatus status = {};
  };

  void list();
  Thread* find(Pid tid);
  bool update(Thread& thread);

  Kernel& kernel_;
  PortName task_;
  std::map<Pid, Thread> threads_;
  std::vector<ThreadStatus> statuses_;
};

}  // namespace pystack::platform::macos
