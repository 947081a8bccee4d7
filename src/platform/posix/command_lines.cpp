#include "platform/posix/command_lines.h"

#include <fmt/format.h>
#include <regex.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/text.h"

namespace pystack::platform {

std::string for_message(const std::string& command_line) {
  constexpr std::size_t kMaxLength = 200;
  return command_line.size() > kMaxLength ? command_line.substr(0, kMaxLength) + "…" : command_line;
}

Result<std::vector<Pid>> matching_processes(std::vector<Pid> pids, const std::string& pattern,
                                            const std::function<std::string(Pid)>& command_line_of,
                                            const std::function<Pid(Pid)>& parent_of) {
  regex_t compiled;
  if (const int problem = regcomp(&compiled, pattern.c_str(), REG_EXTENDED | REG_NOSUB)) {
    std::array<char, 200> text{};
    regerror(problem, &compiled, text.data(), text.size());
    return fail(
        ErrorKind::Usage,
        fmt::format("{} is not an extended regular expression: {}. Escape what is meant literally with a backslash.",
                    printable(pattern), text.data()));
  }
  std::erase_if(pids, [&](Pid pid) { return regexec(&compiled, command_line_of(pid).c_str(), 0, nullptr, 0) != 0; });
  regfree(&compiled);
  // The shell or the sudo that started us has the pattern among its own arguments.
  for (Pid pid = getpid(); pid != 0; pid = parent_of(pid)) {
    if (command_line_of(pid).find(pattern) != std::string::npos) std::erase(pids, pid);
  }
  std::sort(pids.begin(), pids.end());
  return pids;
}

}  // namespace pystack::platform
