// Threads are paused with PTRACE_SEIZE and PTRACE_INTERRUPT, never with a signal. The kernel ends such a stop when the
// tracing thread exits, for whatever reason. We trace from a dedicated thread, because that thread's exit is also the
// only way to detach from a tracee that never stopped, such as one in uninterruptible sleep. Between pauses nothing is
// traced, since a tracee would wait for us at each of its signals.
#include "platform/linux/pause.h"

#include <elf.h>
#include <sched.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <utility>
#include <vector>

#include "platform/linux/procfs.h"
#include "platform/linux/threads.h"
#include "platform/posix/signals.h"

namespace pystack::platform {
namespace {

using namespace std::chrono_literals;
using std::chrono::steady_clock;

constexpr auto kStopTimeout = 100ms;  // For a thread to stop.
constexpr auto kStopTimeoutAfterFirst = 10ms;

// How long we spin before we sleep. A thread on another CPU stops within microseconds, which is less than a sleep
// takes. A thread that needs our CPU gets it once we sleep. On a busy machine, sched_yield would instead leave the
// tracee stopped for another program's whole time slice.
constexpr auto kSpin = 30us;

// A tracee's pending event, if any. WNOWAIT leaves it pending: if we consumed a signal-delivery stop and then died, the
// target's signal would be lost.
std::optional<siginfo_t> peek_event(Pid tid) {
  siginfo_t event{};
  const int options = WEXITED | WSTOPPED | WNOHANG | WNOWAIT | __WALL;
  if (waitid(P_PID, static_cast<id_t>(tid), &event, options) != 0) event.si_code = CLD_EXITED;
  return event.si_code == 0 ? std::nullopt : std::optional(event);
}

bool is_stop(const std::optional<siginfo_t>& event) { return event && event->si_code == CLD_TRAPPED; }

std::optional<siginfo_t> await_event(Pid tid, steady_clock::time_point start, steady_clock::duration timeout) {
  for (;;) {
    const std::optional<siginfo_t> event = peek_event(tid);
    const auto waited = steady_clock::now() - start;
    if (event || waited > timeout) return event;
    if (waited > kSpin) std::this_thread::sleep_for(waited / 2);
  }
}

bool interrupt(Pid tid) {
  if (ptrace(PTRACE_SEIZE, static_cast<pid_t>(tid), nullptr, nullptr) != 0) return false;
  ptrace(PTRACE_INTERRUPT, static_cast<pid_t>(tid), nullptr, nullptr);
  return true;
}

// Breaks a deadlock: an exec waits for the tracer to reap the threads that it killed, while PTRACE_SEIZE waits for the
// exec to finish.
void reap_dead_threads(Pid pid) {
  for (const Pid tid : thread_ids(pid)) {
    const std::optional<siginfo_t> event = peek_event(tid);
    if (tid != pid && event && !is_stop(event)) waitpid(static_cast<pid_t>(tid), nullptr, WNOHANG | __WALL);
  }
}

}  // namespace

// Stops the threads, runs the action, and detaches. Returns false if a thread is still traced.
bool Pauser::trace(std::span<const Pid> tids) {
  interrupted_.clear();
  stopped_.clear();
  signals_.clear();
  for (const Pid tid : tids) {
    // A thread may enter a system call at any time, so nothing may come between the guard's check and the interrupt.
    if (!is_thread_of(pid_, tid) || guard_.pause_is_unsafe(tid) || !interrupt(tid)) continue;
    interrupted_.push_back(tid);
  }
  const auto start = steady_clock::now();
  const auto any_stopped = [&] {
    const auto has_stopped = [](Pid tid) { return is_stop(peek_event(tid)); };
    return !stopped_.empty() || std::any_of(interrupted_.begin() + 1, interrupted_.end(), has_stopped);
  };
  for (const Pid tid : interrupted_) {
    const std::optional<siginfo_t> event =
        await_event(tid, start, any_stopped() ? kStopTimeoutAfterFirst : kStopTimeout);
    if (!is_stop(event)) continue;
    // The thread may have stopped for one of its own signals before our interrupt. PTRACE_DETACH then delivers that
    // signal.
    const bool for_signal = event->si_status >> 8 == 0;
    stopped_.push_back(tid);
    signals_.push_back(for_signal ? event->si_status : 0);
  }
  (*action_)(stopped_);
  std::size_t released = 0;
  for (std::size_t index = 0; index < stopped_.size(); ++index) {
    if (ptrace(PTRACE_DETACH, static_cast<pid_t>(stopped_[index]), nullptr, signals_[index]) == 0) ++released;
  }
  return released == interrupted_.size();
}

void Pauser::serve() {
  for (bool goes_on = true; goes_on;) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return action_ != nullptr || tracer_ends_; });
    if (tracer_ends_) return;
    lock.unlock();
    try {
      goes_on = trace((*choose_)()) && keeps_tracer_;
    } catch (...) {
      thrown_ = std::current_exception();
      goes_on = false;
    }
    lock.lock();
    action_ = nullptr;
    tracer_ends_ = !goes_on;
    lock.unlock();
    changed_.notify_one();
  }
}

// Pins the tracing thread to the caller's CPU, which the caller is about to leave idle. The scheduler cannot know that,
// and might put the tracer on the target's CPU.
void Pauser::share_cpu() {
  const int cpu = sched_getcpu();
  if (std::exchange(tracer_cpu_, cpu) == cpu || cpu < 0 || cpu >= CPU_SETSIZE) return;
  cpu_set_t only;
  CPU_ZERO(&only);
  CPU_SET(static_cast<std::size_t>(cpu), &only);
  pthread_setaffinity_np(tracer_.native_handle(), sizeof only, &only);
}

void Pauser::while_paused(const Target::ChooseThreads& choose, const Target::PausedAction& action) {
  const SignalsHeld held;  // The tracing thread inherits this signal mask for good.
  std::unique_lock lock(mutex_);
  choose_ = &choose;
  action_ = &action;
  if (!tracer_.joinable()) {
    tracer_ = std::thread([this] { serve(); });
    tracer_cpu_ = -1;
  }
  if (keeps_tracer_) share_cpu();
  lock.unlock();
  changed_.notify_one();
  lock.lock();
  while (!changed_.wait_for(lock, kStopTimeout, [&] { return action_ == nullptr; })) reap_dead_threads(pid_);
  if (std::exchange(tracer_ends_, false)) tracer_.join();
  if (thrown_) std::rethrow_exception(std::exchange(thrown_, nullptr));
}

Pauser::~Pauser() {
  if (!tracer_.joinable()) return;
  {
    const std::scoped_lock lock(mutex_);
    tracer_ends_ = true;
  }
  changed_.notify_one();
  tracer_.join();
}

std::optional<cpu::Registers> paused_registers(Pid tid) {
  cpu::LinuxRegisters words{};
  iovec into{words.data(), sizeof words};
  if (ptrace(PTRACE_GETREGSET, static_cast<pid_t>(tid), NT_PRSTATUS, &into) != 0 || into.iov_len != sizeof words) {
    return std::nullopt;
  }
  return cpu::from_linux(words);
}

}  // namespace pystack::platform
