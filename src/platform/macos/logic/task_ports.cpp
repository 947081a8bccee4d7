#include "platform/macos/logic/task_ports.h"

#include <thread>

#include "platform/posix/signals.h"

namespace pystack::platform::macos {

std::optional<Port> TaskPorts::request(Pid pid) {
  const std::scoped_lock lock(mutex_);
  if (answer_.valid()) {
    if (answer_.wait_for(Duration::zero()) != std::future_status::ready) return std::nullopt;
    answer_.get();  // The process may have called exec since, so this port is released.
  }

  std::packaged_task<Port()> ask([&kernel = kernel_, pid] { return Port(kernel, kernel.task_of(pid)); });
  answer_ = ask.get_future();
  {
    const SignalsHeld held;
    std::thread(std::move(ask)).detach();
  }
  if (answer_.wait_for(timeout_) != std::future_status::ready) return std::nullopt;
  return answer_.get();
}

}  // namespace pystack::platform::macos
