#include "platform/posix/spawn.h"

#include <fmt/format.h>
#include <sys/wait.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "base/text.h"
#include "platform/posix/descriptor.h"
#include "platform/posix/system.h"

namespace pystack::platform {
namespace {

tl::unexpected<Error> cannot_run(const std::string& program, int error) {
  if (error == ENOENT) {
    return fail(
        ErrorKind::CommandNotFound,
        fmt::format("command not found: {}. Check its spelling and PATH, which sudo resets.", printable(program)));
  }
  return fail(ErrorKind::CommandNotRunnable,
              fmt::format("cannot run {}: {}. For a script, name its interpreter: `-- python {}`.", printable(program),
                          std::strerror(error), printable(program)));
}

}  // namespace

Result<Pid> spawn(std::vector<std::string> command, const std::function<bool()>& prepare) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& argument : command) arguments.push_back(argument.data());
  arguments.push_back(nullptr);

  // The pipe closes without a word if the exec succeeds.
  std::array<int, 2> ends{};
  if (!open_pipe(ends)) return cannot_run(command[0], errno);
  const Descriptor report(ends[0]);
  const pid_t child = fork();
  if (child == 0) {
    if (prepare()) execvp(arguments[0], arguments.data());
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
