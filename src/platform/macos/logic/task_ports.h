#pragma once

#include <future>
#include <mutex>
#include <optional>

#include "platform/macos/logic/kernel.h"
#include "target/host.h"

namespace pystack::platform::macos {

// Asks for task ports, with a time limit. `task_for_pid` may never return, and a recording takes its signals only
// between such calls.
class TaskPorts {
 public:
  TaskPorts(Kernel& kernel, Duration patience) : kernel_(kernel), patience_(patience) {}

  // An empty port if it is refused. Nothing if there is no answer in time; and at once while an earlier request is
  // still unanswered, so that neither threads nor waits pile up.
  std::optional<Port> request(Pid pid);

 private:
  Kernel& kernel_;
  Duration patience_;
  std::mutex mutex_;
  std::future<Port> answer_;  // Valid while a request is outstanding.
};

}  // namespace pystack::platform::macos
