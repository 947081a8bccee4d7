#include "platform/macos/logic/signal_wait.h"

#include <algorithm>
#include <thread>

namespace pystack::platform::macos {
namespace {

constexpr Duration kPollPeriod = std::chrono::milliseconds(10);

// XNU leaves a signal that all threads block pending on the first thread, and `sigpending` shows only the calling
// thread's signals. So this must run on the first thread.
int take_pending(const sigset_t& signals) {
  sigset_t pending;
  if (sigpending(&pending) != 0) return -1;
  for (int signal = 1; signal < NSIG; ++signal) {
    if (sigismember(&signals, signal) != 1 || sigismember(&pending, signal) != 1) continue;
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, signal);
    int taken = 0;
    return sigwait(&one, &taken) == 0 ? taken : -1;
  }
  return -1;
}

}  // namespace

int poll_for_signal(const sigset_t& signals, Duration limit) {
  for (const Instant start = std::chrono::steady_clock::now();;) {
    const int signal = take_pending(signals);
    const Duration left = limit - (std::chrono::steady_clock::now() - start);
    if (signal > 0 || left <= Duration::zero()) return signal;
    std::this_thread::sleep_for(std::min(left, kPollPeriod));
  }
}

}  // namespace pystack::platform::macos
