#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "platform/platform.h"
#include "platform/windows/spawn.h"
#include "platform/windows/streams.h"

namespace pystack::platform {
namespace {

void set_limits(const Handle& job, DWORD flags) {
  JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits{};
  limits.BasicLimitInformation.LimitFlags = flags;
  SetInformationJobObject(job.get(), JobObjectExtendedLimitInformation, &limits, sizeof limits);
}

// A line for cmd.exe cannot have positional arguments, so `$1` and its synonyms become an environment variable. That is
// always quoted, since cmd.exe looks for `&` after it has expanded variables.
std::string with_argument(std::string_view line) {
  constexpr std::array<std::string_view, 7> kNames{
      "$1", "${1}", "$@", "$*", "$PYSTACK_FILE", "${PYSTACK_FILE}", "%PYSTACK_FILE%"};
  std::string result;
  for (bool is_quoted = false; !line.empty();) {
    const auto name =  // NOLINT(readability-qualified-auto): no pointer with MSVC.
        std::find_if(kNames.begin(), kNames.end(), [&](auto next) { return line.starts_with(next); });
    if (name != kNames.end()) {
      result += is_quoted ? "%PYSTACK_ARGUMENT%" : "\"%PYSTACK_ARGUMENT%\"";
    } else {
      result += line[0];
      is_quoted = is_quoted != (line[0] == '"');
    }
    line.remove_prefix(name != kNames.end() ? name->size() : 1);
  }
  return result;
}

}  // namespace

Result<void> run_shell_line(const std::string& line, const std::string& argument,
                            const std::vector<std::string>& variables, Duration limit) {
  const Handle nothing = open_null_device();
  Spawn spawn = cmd_exe(with_argument(line));
  spawn.streams = {nothing.get(), GetStdHandle(STD_ERROR_HANDLE), GetStdHandle(STD_ERROR_HANDLE)};
  spawn.variables = variables;
  spawn.variables.push_back("PYSTACK_ARGUMENT=" + argument);
  spawn.flags = CREATE_SUSPENDED | CREATE_NEW_PROCESS_GROUP;  // Ctrl-C does not reach a new group.
  const tl::expected<Spawned, DWORD> shell = spawn.start();
  if (!shell) {
    return fail(ErrorKind::CommandNotRunnable, fmt::format("could not be started ({})", reason_for(shell.error())));
  }

  const Handle job(CreateJobObjectW(nullptr, nullptr));
  set_limits(job, JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE);
  AssignProcessToJobObject(job.get(), shell->process.get());
  ResumeThread(shell->thread.get());
  const auto milliseconds = std::clamp<std::int64_t>(limit / std::chrono::milliseconds(1), 0, INFINITE - 1);
  if (WaitForSingleObject(shell->process.get(), static_cast<DWORD>(milliseconds)) != WAIT_OBJECT_0) {
    TerminateJobObject(job.get(), 1);
    return fail(ErrorKind::CommandNotRunnable,
                fmt::format("was killed after {:.3g} s", std::chrono::duration<double>(limit).count()));
  }
  set_limits(job, 0);  // Processes that the command left running may stay.
  DWORD status = 0;
  GetExitCodeProcess(shell->process.get(), &status);
  if (status == 0) return {};
  return fail(ErrorKind::CommandNotRunnable, fmt::format("ended with status {}", status));
}

}  // namespace pystack::platform
