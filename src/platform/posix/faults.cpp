#include "platform/posix/faults.h"

#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>

namespace pystack::platform {
namespace {

std::atomic<int> sent_fault;
std::atomic<void (*)()> crash_cleanup;
std::array<struct sigaction, NSIG> actions_before;

// `abort` also sends its signal with kill or tgkill, so the sender's pid has to be checked.
bool is_from_another_process(const siginfo_t& info) {
#ifdef SI_TKILL
  if (info.si_code == SI_TKILL) return info.si_pid != getpid();
#endif
  return (info.si_code == SI_USER || info.si_code == SI_QUEUE) && info.si_pid != getpid();
}

void handle_fault(int signal, siginfo_t* info, void* context) {
  if (is_from_another_process(*info)) {
    sent_fault = signal;
    return;
  }
  if (const auto cleanup = crash_cleanup.exchange(nullptr)) cleanup();
  // A sanitizer has a handler of its own, which reports the crash.
  const struct sigaction& before = actions_before[static_cast<std::size_t>(signal)];
  if (before.sa_handler != SIG_DFL && (before.sa_flags & SA_SIGINFO) != 0) before.sa_sigaction(signal, info, context);
  std::signal(signal, SIG_DFL);
  raise(signal);
}

}  // namespace

void catch_faults() {
  for (const int signal : {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP}) {
    struct sigaction& before = actions_before[static_cast<std::size_t>(signal)];
    if (sigaction(signal, nullptr, &before) != 0 || before.sa_handler == SIG_IGN) continue;
    struct sigaction action {};
    action.sa_sigaction = handle_fault;
    action.sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK;
    sigaction(signal, &action, nullptr);
  }
}

int take_sent_fault() { return sent_fault.exchange(0); }

void on_crash(void (*cleanup)()) { crash_cleanup = cleanup; }

}  // namespace pystack::platform
