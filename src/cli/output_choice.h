#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

// The rules of `--output` and `--format` that all commands share.
namespace pystack::cli {

// The candidate format names for one output. Each is empty if it does not apply.
struct FormatHints {
  std::string_view asked;  // From `--format`.
  std::string_view by_extension;
  std::string_view for_stdout;
};

// Chooses an output's format. With several outputs, `--format` applies only to those whose extension does not name one.
// `formats` is the list to show in the error message.
Result<std::string_view> choose_format(const std::string& path, bool is_alone, const FormatHints& hints,
                                       const std::string& formats);

// Returns whether one of the outputs is stdout. Fails if more than one is.
Result<bool> has_stdout(const std::vector<std::string>& paths);

}  // namespace pystack::cli
