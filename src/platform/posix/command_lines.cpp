#include "platform/posix/command_lines.h"

#include <fmt/format.h>
#include <regex.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/text.h"

namespace pystack::platform {

std::vector<std::string> split_arguments(std::string_view bytes, std::size_t at_most) {
  bytes = bytes.substr(0, bytes.find_last_not_of('\0') + 1);
  std::vector<std::string> arguments;
  while (!bytes.empty() && arguments.size() < at_most) {
    arguments.emplace_back(bytes.substr(0, bytes.find('\0')));
    bytes.remove_prefix(std::min(arguments.back().size() + 1, bytes.size()));
  }
  return arguments;
}

Result<std::vector<Pid>> matching_processes(std::vector<Pid> pids, const std::string& pattern,
                                            const std::function<std::vector<std::string>(Pid)>& arguments_of,
                                            const std::function<Pid(Pid)>& parent_of) {
  const auto command_line_of = [&](Pid pid) {
    std::string line = fmt::format("{}", fmt::join(arguments_of(pid), " "));
    return line.erase(line.find_last_not_of(' ') + 1);
  };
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
