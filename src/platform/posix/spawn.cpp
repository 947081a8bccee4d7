#include "platform/posix/spawn.h"

#include <fmt/format.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

#include "base/text.h"
#include "platform/posix/descriptor.h"
#include "platform/posix/sudo.h"
#include "platform/posix/system.h"

extern char** environ;  // NOLINT(readability-redundant-declaration): no header of macOS declares it.

namespace pystack::platform {
namespace {

tl::unexpected<Error> cannot_run(const std::string& program, int error) {
  if (error == ENOENT) {
    return fail(
        ErrorKind::CommandNotFound,
        fmt::format("command not found: {}. Check its spelling and PATH, which sudo resets.", printable(program)));
  }
  const std::string remedy = fmt::format(" For a script, name its interpreter: `-- python {}`.", printable(program));
  return fail(ErrorKind::CommandNotRunnable,
              fmt::format("cannot run {}: {}.{}", printable(program), std::strerror(error),
                          error == EACCES || error == ENOEXEC ? remedy : ""));
}

// Adds the variables of our environment whose names are not among these.
void add_inherited(std::vector<std::string>& variables) {
  const auto own = static_cast<std::ptrdiff_t>(variables.size());
  for (char** next = environ; *next != nullptr; ++next) {
    const std::string name = std::string(*next, std::strcspn(*next, "=")) + '=';
    const auto has_name = [&](const std::string& variable) { return variable.starts_with(name); };
    if (std::none_of(variables.begin(), variables.begin() + own, has_name)) variables.emplace_back(*next);
  }
}

std::vector<char*> null_terminated(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

Result<Pid> spawn(std::vector<std::string> command, const std::function<bool()>& prepare,
                  std::vector<std::string> variables) {
  const std::optional<User> caller = sudo_caller();
  const std::optional<Credentials> credentials = caller ? std::optional(credentials_of(*caller)) : std::nullopt;
  if (credentials) variables.insert(variables.end(), credentials->variables.begin(), credentials->variables.end());
  add_inherited(variables);
  const std::vector<char*> arguments = null_terminated(command);
  std::vector<char*> environment = null_terminated(variables);

  // The child writes errno to this pipe if its exec fails. A successful exec just closes it.
  std::array<int, 2> ends{};
  if (!open_pipe(ends)) return cannot_run(command[0], errno);
  const Descriptor report(ends[0]);
  const pid_t child = fork();
  if (child == 0) {
    environ = environment.data();
    if ((!credentials || become(*credentials)) && prepare()) execvp(arguments[0], arguments.data());
    const int error = errno;
    _exit(write(ends[1], &error, sizeof error) > 0 ? 126 : 125);
  }
  int error = errno;
  close(ends[1]);
  if (child < 0) return cannot_run(command[0], error);
  if (read(report.get(), &error, sizeof error) <= 0) return child;
  waitpid(child, nullptr, 0);
  return cannot_run(command[0], error);
}

}  // namespace pystack::platform
