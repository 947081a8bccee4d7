#include "cli/output_choice.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "platform/platform.h"

namespace pystack::cli {

Result<std::string_view> choose_format(const std::string& path, bool is_alone, const FormatHints& hints,
                                       const std::string& formats) {
  if (!hints.asked.empty() && (is_alone || hints.by_extension.empty())) return hints.asked;
  if (platform::names_stdout(path)) return hints.for_stdout;
  if (!hints.by_extension.empty()) return hints.by_extension;
  return fail(ErrorKind::Usage, fmt::format("the name {} does not tell its format. Use one of these extensions, or "
                                            "name one with --format: {}.",
                                            printable(path), formats));
}

Result<bool> has_stdout(const std::vector<std::string>& paths) {
  const auto count = std::count_if(paths.begin(), paths.end(), platform::names_stdout);
  if (count > 1) return fail(ErrorKind::Usage, "only one output can go to stdout. Name a file for the other.");
  return count == 1;
}

}  // namespace pystack::cli
