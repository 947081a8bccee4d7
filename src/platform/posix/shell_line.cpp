#include "platform/posix/shell_line.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <iostream>
#include <thread>
#include <tuple>

#include "platform/platform.h"
#include "platform/posix/spawn.h"
#include "platform/posix/sudo.h"
#include "platform/posix/system.h"
#include "platform/privileges.h"

namespace pystack::platform {
namespace {

constexpr auto kPollPeriod = std::chrono::milliseconds(10);

std::atomic<pid_t> running_group;

// A pipe for the commands' output, which we relay through `std::cerr` so that an unread stderr does not block them. It
// is never closed, since a command may leave a child behind.
std::array<int, 2> output{-1, -1};

void pass_on_output() {
  int size = 0;
  if (ioctl(output[0], FIONREAD, &size) != 0 || size <= 0) return;
  std::string text(static_cast<std::size_t>(size), '\0');
  const ssize_t count = read(output[0], text.data(), text.size());
  if (count > 0) std::cerr.write(text.data(), count);
}

// The pipe is given to sudo's caller, because only its owner can reopen it as /dev/stderr.
bool open_output() {
  if (!open_pipe(output)) return false;
  const std::optional<User> caller = sudo_caller();
  if (caller) std::ignore = fchown(output[1], caller->uid, caller->gid);
  return true;
}

bool prepare_child() {
  sigset_t none;
  sigemptyset(&none);
  const int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
  return nothing >= 0 && setpgid(0, 0) == 0 && dup2(nothing, STDIN_FILENO) >= 0 &&
         dup2(output[1], STDOUT_FILENO) >= 0 && dup2(output[1], STDERR_FILENO) >= 0 && end_with_parent() &&
         sigprocmask(SIG_SETMASK, &none, nullptr) == 0;
}

// The child's wait status, or nullopt if it is still running at the deadline.
std::optional<int> status_of(pid_t child, Instant deadline) {
  for (int status = 0; std::chrono::steady_clock::now() < deadline; std::this_thread::sleep_for(kPollPeriod)) {
    const bool has_ended = waitpid(child, &status, WNOHANG) == child;
    pass_on_output();
    if (has_ended) return status;
  }
  return std::nullopt;
}

}  // namespace

void kill_shell_line() {
  if (const pid_t group = running_group; group > 0) kill(-group, SIGKILL);
}

Result<void> run_shell_line(const std::string& line, const std::string& argument,
                            const std::vector<std::string>& variables, Duration limit) {
  if (output[0] < 0 && !open_output()) {
    return fail(ErrorKind::CommandNotRunnable, fmt::format("could not be started ({})", std::strerror(errno)));
  }
  const WithoutFileCapabilities as_caller;
  const Instant deadline = std::chrono::steady_clock::now() + limit;
  const Result<Pid> spawned = spawn({"/bin/sh", "-c", line, "sh", argument}, prepare_child, variables);
  if (!spawned) return fail(spawned.error().kind, fmt::format("could not be started ({})", spawned.error().message));

  const auto child = static_cast<pid_t>(*spawned);
  running_group = child;
  const std::optional<int> status = status_of(child, deadline);
  if (!status) kill_shell_line();
  running_group = 0;
  if (!status) {
    waitpid(child, nullptr, 0);
    pass_on_output();
    return fail(ErrorKind::CommandNotRunnable,
                fmt::format("was killed after {:.3g} s", std::chrono::duration<double>(limit).count()));
  }
  if (*status == 0) return {};
  return fail(ErrorKind::CommandNotRunnable, WIFEXITED(*status)
                                                 ? fmt::format("ended with status {}", WEXITSTATUS(*status))
                                                 : fmt::format("was ended by signal {}", WTERMSIG(*status)));
}

}  // namespace pystack::platform
