#include <csignal>

#include "platform/platform.h"

namespace pystack::platform {

std::future<void> run_in_background(std::function<void()> job) {
  // Through a thread that took it, Ctrl-Z would stop us all in the middle of a pause of the target.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &before);
  std::future<void> outcome = std::async(std::launch::async, std::move(job));
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return outcome;
}

}  // namespace pystack::platform
