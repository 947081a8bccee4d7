#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>
#include <exception>
#include <future>
#include <iostream>
#include <map>
#include <optional>

#include "platform/platform.h"
#include "platform/posix/faults.h"
#include "platform/posix/group_signal_probe.h"
#include "platform/posix/held_output.h"
#include "platform/posix/shell_line.h"
#include "platform/posix/spawn.h"
#include "platform/posix/system.h"
#include "platform/privileges.h"

namespace pystack::platform {
namespace {

using namespace std::chrono_literals;

// A sampler that is behind schedule never sleeps, so it also polls for signals at this interval.
constexpr Duration kSignalPeriod = 2ms;
// A signal that is sent to us and then to our group reaches us twice. The kernel signals a group's members one by one,
// so our second copy may arrive after the probe's copy was consumed. For this long, the next signal of that number is
// taken to be that duplicate, and is not forwarded.
constexpr Duration kDuplicatePeriod = 1s;
// The polling interval for `take_sent_fault`: a handler that ran on another thread does not wake this one.
constexpr Duration kFaultPeriod = 200ms;
// After a signal, how long we still wait for our output to be read.
constexpr Duration kReaderGrace = 1s;
constexpr Duration kCommandGrace = 2s;

// Runs in the child.
bool redirect_streams(int output) {
  const int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
  return nothing >= 0 && dup2(nothing, STDIN_FILENO) >= 0 && dup2(output, STDOUT_FILENO) >= 0 &&
         dup2(output, STDERR_FILENO) >= 0 && close(output) == 0;
}

bool is_ignored(int signal) {
  struct sigaction action {};
  return sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
}

// The signals whose default action ends a process, less the faults and those that the supervisor has other uses for.
std::vector<int> other_fatal_signals() {
  std::vector<int> signals{SIGHUP, SIGQUIT, SIGUSR2, SIGALRM, SIGVTALRM, SIGPROF, SIGXCPU};
#ifdef __linux__
  signals.insert(signals.end(), {SIGIO, SIGPWR, SIGSTKFLT});
  for (int signal = SIGRTMIN; signal <= SIGRTMAX; ++signal) signals.push_back(signal);
#else
  signals.push_back(SIGEMT);
#endif
  return signals;
}

// Only these signals may abort the writing of a profile. Others, such as SIGXCPU and timers' signals, repeat by
// themselves.
bool asks_to_end(int signal) { return signal == SIGINT || signal == SIGTERM || signal == SIGHUP || signal == SIGQUIT; }

// Signals stay blocked, and the sleep itself receives them with `take_signal`, so there is no race between checking and
// sleeping. Only the signals in faults.h have a real handler.
class PosixSupervisor final : public Supervisor {
 public:
  PosixSupervisor() : children_were_ignored_(is_ignored(SIGCHLD)) {
    std::signal(SIGCHLD, [](int) {});  // macOS drops a signal that it would ignore, even if that is blocked.
    sigemptyset(&awaited_);
    for (const int signal : {SIGINT, SIGTERM, SIGUSR1}) sigaddset(&awaited_, signal);
    for (const int signal : other_fatal_signals()) {
      if (!is_ignored(signal)) sigaddset(&awaited_, signal);  // As SIGHUP is under nohup.
    }
    catch_faults();
    sigset_t blocked = awaited_;
    // Writes then fail with EPIPE or EFBIG instead.
    for (const int signal : {SIGCHLD, SIGPIPE, SIGXFSZ}) sigaddset(&blocked, signal);
    sigprocmask(SIG_BLOCK, &blocked, &mask_before_);
    // With timer slack, the kernel would fire our timer together with the target's, and samples would favour the code
    // that those timers start.
    slack_before_ = exchange_timer_slack(1ns);
    // With the default time slice, on a CPU that we share with the target, we would wake only when the target sleeps,
    // and miss its work.
    slice_before_ = exchange_time_slice(100us);
    // Each process that we follow takes a few descriptors.
    getrlimit(RLIMIT_NOFILE, &files_before_);
    const rlimit most{files_before_.rlim_max, files_before_.rlim_max};
    setrlimit(RLIMIT_NOFILE, &most);
  }

  // Printing an uncaught exception's message may block, and signals must be able to end us then.
  ~PosixSupervisor() override {
    if (std::uncaught_exceptions() > 0) sigprocmask(SIG_SETMASK, &mask_before_, nullptr);
  }

  [[nodiscard]] Instant now() const override { return std::chrono::steady_clock::now(); }

  bool sleep_until(Instant instant) override {
    for (Instant present = now(); !stopping_ && (present < instant || present >= next_poll_); present = now()) {
      handle(next_signal(std::max(instant - present, 0ns)));
      next_poll_ = now() + kSignalPeriod;
    }
    return !stopping_;
  }

  Result<Pid> launch(const std::vector<std::string>& command, std::FILE* output) override {
    group_probe_.emplace();
    sigaddset(&awaited_, SIGCHLD);
    const int file = output != nullptr ? fileno(output) : -1;
    TRY_SET(const Pid pid, spawn(command, [&] { return prepare_child() && (file < 0 || redirect_streams(file)); }));
    command_ = static_cast<pid_t>(pid);
    return pid;
  }

  bool end_command() override {
    const Instant patient_until = now() + (was_signalled_ ? kCommandGrace : 0s);
    for (reap_command(); !status_ && now() < patient_until;) handle(next_signal(kFaultPeriod));
    // A process that is already exiting takes the signal too, and keeps its own status.
    return !status_ && kill(command_, SIGTERM) == 0 && wait_for_command() == 128 + SIGTERM;
  }

  void run_interruptibly(const std::function<void()>& job) override {
    const Instant patient_until = now() + 2s;
    std::future<void> done = std::async(std::launch::async, job);
    std::optional<Instant> warned;
    while (done.wait_for(20ms) == std::future_status::timeout) {
      const int signal = next_signal(0s);
      handle(signal);
      // Some senders, such as timeout(1), send one signal twice.
      if (warned && now() > *warned + 100ms && asks_to_end(signal)) {
        kill_shell_line();
        _exit(128 + signal);
      }
      if (warned || !was_signalled_ || now() < patient_until) continue;
      std::cerr << "Still at work on the profile. Another signal ends us now, and loses what is not written.\n";
      warned = now();
    }
    done.get();
  }

  void wait_for_readers(const std::function<void()>& job, int status) override {
    std::future<void> done = std::async(std::launch::async, job);
    std::uint64_t blocks = 0;
    for (Instant patient_until = now() + kReaderGrace; done.wait_for(20ms) == std::future_status::timeout;) {
      // What a command printed under `top` exists nowhere else, so keep waiting as long as the terminal accepts output.
      const bool is_read = std::exchange(blocks, HeldOutput::blocks_passed_on) != HeldOutput::blocks_passed_on;
      if (!was_signalled_ || is_read) patient_until = now() + kReaderGrace;
      if (now() > patient_until) _exit(status);
      handle(next_signal(0s));
    }
    done.get();
  }

  bool take_request_to_write() override { return std::exchange(asked_to_write_, false); }

  [[nodiscard]] bool was_signalled() const override { return was_signalled_; }

  int wait_for_command() override {
    while (!status_) handle(next_signal(kFaultPeriod));
    return *status_;
  }

 private:
  // Returns zero or less if no signal arrived within `limit`.
  int next_signal(Duration limit) {
    const int fault = take_sent_fault();
    return fault != 0 ? fault : take_signal(awaited_, limit);
  }

  // Runs in the child, and undoes the settings of the constructor so that the command does not inherit them.
  [[nodiscard]] bool prepare_child() const {
    if (children_were_ignored_) std::signal(SIGCHLD, SIG_IGN);
    exchange_file_capabilities(0);  // exec drops them anyway, but must not use them to find the program.
    exchange_timer_slack(slack_before_);
    exchange_time_slice(slice_before_);
    setrlimit(RLIMIT_NOFILE, &files_before_);
    return sigprocmask(SIG_SETMASK, &mask_before_, nullptr) == 0;
  }

  void handle(int signal) {
    if (signal == SIGCHLD) {
      reap_command();
    } else if (signal == SIGUSR1) {
      asked_to_write_ = true;
    } else if (signal > 0) {
      stopping_ = was_signalled_ = true;
      // SIGXCPU is about our own CPU time. The command has a limit of its own.
      if (command_ > 0 && !status_ && signal != SIGXCPU) pass_on(signal);
    }
  }

  void reap_command() {
    int status = 0;
    if (status_ || waitpid(command_, &status, WNOHANG) != command_ || WIFSTOPPED(status)) return;
    status_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    stopping_ = true;
  }

  void pass_on(int signal) {
    if (!forward_once(signal)) return;
    // If the duplicate is pending already, take it now: by the time we next poll, `kDuplicatePeriod` may be over.
    sigset_t same;
    sigemptyset(&same);
    sigaddset(&same, signal);
    if (take_signal(same, 0s) > 0) forward_once(signal);
  }

  // Forwards the signal unless the command has received it already. Returns whether it was sent to our whole group.
  bool forward_once(int signal) {
    const bool may_be_duplicate = now() < std::exchange(duplicate_until_[signal], Instant());
    const bool to_group = group_probe_->has_received(signal);
    if (to_group ? getpgid(command_) != getpgrp() : !may_be_duplicate) kill(command_, signal);
    if (to_group) duplicate_until_[signal] = now() + kDuplicatePeriod;
    return to_group;
  }

  bool children_were_ignored_;
  sigset_t awaited_{};
  sigset_t mask_before_{};
  Duration slack_before_{};
  Duration slice_before_{};
  rlimit files_before_{};
  Instant next_poll_;
  bool stopping_ = false;
  bool was_signalled_ = false;
  bool asked_to_write_ = false;

  std::optional<GroupSignalProbe> group_probe_;
  std::map<int, Instant> duplicate_until_;
  pid_t command_ = 0;
  std::optional<int> status_;
};

}  // namespace

std::unique_ptr<Supervisor> supervisor() { return std::make_unique<PosixSupervisor>(); }

void prepare_descriptors() {
  // Fill each closed stream with a read-only /dev/null, so that writes to it still fail. O_CLOEXEC leaves it closed for
  // a launched command.
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDONLY | O_CLOEXEC);
  }
}

bool shows_progress() { return tcgetpgrp(STDERR_FILENO) == getpgrp(); }

bool shows_colour() {
  const auto variable = [](const char* name) {
    const char* value = std::getenv(name);
    return std::string_view(value == nullptr ? "" : value);
  };
  return isatty(STDOUT_FILENO) != 0 && variable("NO_COLOR").empty() && variable("TERM") != "dumb";
}

}  // namespace pystack::platform
