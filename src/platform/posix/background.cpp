#include "platform/platform.h"
#include "platform/posix/signals.h"

namespace pystack::platform {

std::future<void> run_in_background(std::function<void()> job) {
  // If this thread could receive SIGTSTP, Ctrl-Z could stop our process while the target is paused.
  const SignalsHeld held;
  return std::async(std::launch::async, std::move(job));
}

}  // namespace pystack::platform
