#pragma once

#include <future>
#include <mutex>
#include <optional>

#include "platform/macos/logic/kernel.h"
#include "target/host.h"

namespace pystack::platform::macos {

// Requests task ports with a time limit. `task_for_pid` may never return, and a recording handles signals only between
// such calls.
class TaskPorts {
 public:
  TaskPorts(Kernel& kernel, Duration timeout) : kernel_(kernel), timeout_(timeout) {}

  // Returns an empty port if the request is refused, and nullopt if it times out. While an earlier request is still
  // pending, it returns nullopt at once, so that blocked threads do not pile up.
  std::optional<Port> request(Pid pid);

 private:
  Kernel& kernel_;
  Duration timeout_;
  std::mutex mutex_;
  std::future<Port> answer_;  // Valid while a request is outstanding.
};

}  // namespace pystack::platform::macos
