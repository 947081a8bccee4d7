#include "cli/commands/report_input.h"

#include <fmt/format.h>

#include <set>

#include "base/source_path.h"
#include "base/text.h"
#include "base/warning.h"
#include "cli/exit_status.h"
#include "formats/read_profile.h"
#include "profile/threads.h"
#include "profile/transform/masking.h"

namespace pystack::cli {
namespace {

constexpr std::size_t kMostNamed = 8;

// py-spy omits the folder from which a package was imported, so its paths do not show that the package is installed.
void warn_of_short_paths(const std::string& path, const StackTable& stacks) {
  std::set<std::string_view> packages;
  bool has_short_library = false;
  for (FunctionId id = 0; id < stacks.function_count(); ++id) {
    const Function& function = stacks.function(id);
    const std::string_view file = function.file;
    if (function.kind != FrameKind::Python || !is_short_path(file)) continue;
    const std::size_t slash = file.find_first_of("/\\");
    has_short_library = has_short_library || is_in_library(file);
    if (!is_in_library(file) && slash != std::string_view::npos) packages.insert(file.substr(0, slash));
  }
  if (!has_short_library || packages.empty()) return;
  auto next = packages.begin();
  const std::string names = abridged_list(packages.size(), kMostNamed, [&](std::size_t) { return printable(*next++); });
  warn(fmt::format(
      "the paths in {} are too short to tell whether these packages are installed, so they count as yours: {}. "
      "py-spy's --full-filenames records whole paths.",
      printable(path), names));
}

}  // namespace

Result<Profile> read_input(const std::string& path, const Filter& filter, Secrets secrets) {
  Warnings warnings;
  TRY_SET(Profile profile, read_profile(path, &warnings));
  for (const std::string& warning : warnings) warn(warning);
  if (secrets == Secrets::Masked) mask_secrets(profile);
  if (!filter.threads.empty() && !profile.empty() &&
      count_values(profile.tags, kTidTag) + count_values(profile.tags, kThreadNameTag) == 0) {
    return fail(ErrorKind::Usage,
                fmt::format("{} does not tell threads apart, so --thread cannot choose among them. Record to pprof or "
                            "HTML, or with --threads.",
                            printable(path)));
  }
  if (filter.hide_libraries) warn_of_short_paths(path, profile.stacks);
  return profile;
}

}  // namespace pystack::cli
