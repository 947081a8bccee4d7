// Threads are paused with PTRACE_SEIZE and PTRACE_INTERRUPT, never with a signal. The kernel ends such a stop when
// the tracing thread ends, for whatever reason. Each pause has a tracing thread of its own, because its end is also
// the only way to let go of a thread that never stopped, such as one in uninterruptible sleep.
#include "platform/linux/pause.h"

#include <sys/ptrace.h>
#include <sys/wait.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <future>
#include <optional>
#include <thread>
#include <vector>

#include "platform/linux/procfs.h"

namespace pystack::platform {
namespace {

using namespace std::chrono_literals;
using std::chrono::steady_clock;

constexpr auto kPatience = 100ms;  // For a thread to stop.
constexpr auto kPatienceOnceOneHas = 10ms;
constexpr auto kSpin = 200us;  // A running thread stops within microseconds, sooner than we could sleep.

// What has happened to a tracee. The event is left in place: if we took a stop for a signal and then died, the
// signal would be lost.
std::optional<siginfo_t> peek_event(Pid tid) {
  siginfo_t event{};
  const int options = WEXITED | WSTOPPED | WNOHANG | WNOWAIT | __WALL;
  if (waitid(P_PID, static_cast<id_t>(tid), &event, options) != 0) event.si_code = CLD_EXITED;
  return event.si_code == 0 ? std::nullopt : std::optional(event);
}

bool is_stop(const std::optional<siginfo_t>& event) { return event && event->si_code == CLD_TRAPPED; }

std::optional<siginfo_t> await_event(Pid tid, steady_clock::time_point start, steady_clock::duration patience) {
  for (;;) {
    const std::optional<siginfo_t> event = peek_event(tid);
    const auto waited = steady_clock::now() - start;
    if (event || waited > patience) return event;
    waited < kSpin ? std::this_thread::yield() : std::this_thread::sleep_for(waited / 4);
  }
}

bool interrupt(Pid pid, Pid tid) {
  const auto thread = static_cast<pid_t>(tid);
  // The id comes from the target's memory. It must not lead us to another process.
  const bool is_foreign = tgkill(static_cast<pid_t>(pid), thread, 0) != 0 && errno != EPERM;
  return !is_foreign && ptrace(PTRACE_SEIZE, thread, nullptr, nullptr) == 0 &&
         ptrace(PTRACE_INTERRUPT, thread, nullptr, nullptr) == 0;
}

void trace(Pid pid, std::span<const Pid> tids, const Target::PausedAction& action) {
  std::vector<Pid> interrupted;
  for (const Pid tid : tids) {
    if (interrupt(pid, tid)) interrupted.push_back(tid);
  }
  std::vector<Pid> stopped;
  std::vector<long> signals;
  const auto start = steady_clock::now();
  const auto any_stopped = [&] {
    return !stopped.empty() ||
           std::any_of(interrupted.begin(), interrupted.end(), [](Pid tid) { return is_stop(peek_event(tid)); });
  };
  for (const Pid tid : interrupted) {
    const std::optional<siginfo_t> event = await_event(tid, start, any_stopped() ? kPatienceOnceOneHas : kPatience);
    if (!is_stop(event)) continue;
    // It may have stopped for a signal of its own before our interrupt came. Then that is handed back.
    const bool for_signal = event->si_status >> 8 == 0;
    stopped.push_back(tid);
    signals.push_back(for_signal ? event->si_status : 0);
  }
  action(stopped);
  for (std::size_t index = 0; index < stopped.size(); ++index) {
    ptrace(PTRACE_DETACH, static_cast<pid_t>(stopped[index]), nullptr, signals[index]);
  }
}

// An exec waits for the threads that it killed to be reaped, and PTRACE_SEIZE waits for an exec.
void reap_dead_threads(Pid pid) {
  for (const Pid tid : thread_ids(pid)) {
    const std::optional<siginfo_t> event = peek_event(tid);
    if (tid != pid && event && !is_stop(event)) waitpid(static_cast<pid_t>(tid), nullptr, WNOHANG | __WALL);
  }
}

// Holds back Ctrl-Z, and every other signal that can be held, until the target runs again.
class SignalsHeld {
 public:
  SignalsHeld() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before_);
  }
  SignalsHeld(const SignalsHeld&) = delete;
  SignalsHeld& operator=(const SignalsHeld&) = delete;
  ~SignalsHeld() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

}  // namespace

void while_paused(Pid pid, const Target::ChooseThreads& choose, const Target::PausedAction& action) {
  const SignalsHeld held;
  std::future<void> tracer = std::async(std::launch::async, [&] { trace(pid, choose(), action); });
  while (tracer.wait_for(kPatience) == std::future_status::timeout) reap_dead_threads(pid);
  tracer.get();
}

}  // namespace pystack::platform
