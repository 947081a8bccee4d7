#include "platform/platform.h"
#include "platform/posix/signals.h"

namespace pystack::platform {

std::future<void> run_in_background(std::function<void()> job) {
  // Through a thread that took it, Ctrl-Z would stop us all in the middle of a pause of the target.
  const SignalsHeld held;
  return std::async(std::launch::async, std::move(job));
}

}  // namespace pystack::platform
