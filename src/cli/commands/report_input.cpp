#include "cli/commands/report_input.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/source_path.h"
#include "base/tag_keys.h"
#include "base/text.h"
#include "base/warning.h"
#include "cli/exit_status.h"
#include "formats/read_profile.h"
#include "profile/threads.h"
#include "profile/transform/idle_pools.h"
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

// The patterns of `--focus` whose calls the recording has timed.
std::set<std::string_view> timed_patterns(const TagTable& tags) {
  const std::string prefix = std::string(kDurationPrefix).append(kFocusPrefix);
  std::set<std::string_view> patterns;
  for (TagId id = 0; id < tags.tag_count(); ++id) {
    if (const std::string_view key = tags.tag(id).key; key.starts_with(prefix))
      patterns.insert(key.substr(prefix.size()));
  }
  return patterns;
}

// Only a warning, since one of many files may be of a quiet period.
void warn_of_untimed_calls(const std::string& path, const Profile& profile, const Filter& filter) {
  const std::vector<std::string> keys = filter.duration_keys();
  const auto is_saved = [&](const std::string& key) { return count_values(profile.tags, key) > 0; };
  const bool has_all = filter.focus.empty() ? std::any_of(keys.begin(), keys.end(), is_saved)
                                            : std::all_of(keys.begin(), keys.end(), is_saved);
  if (has_all) return;
  const std::set<std::string_view> patterns = timed_patterns(profile.tags);
  const std::string remedy =
      patterns.empty() ? "Record with `--focus FUNCTION` to time the calls of a function."
                       : printable(fmt::format("It has timed `--focus {}`.", fmt::join(patterns, "` and `--focus ")));
  warn(fmt::format("{} has timed no {}, so --slower-than cannot choose. {}", printable(path),
                   filter.focus.empty() ? "request, job or test" : "call of that --focus", remedy));
}

Result<void> check_tags(const std::string& path, const Profile& profile, const Filter& filter,
                        const Grouping& grouping) {
  if ((filter.blame || filter.slower_than) && !profile.recording.has_states) {
    return fail(ErrorKind::Usage,
                fmt::format("{} has no states or calls, which {} needs. Record again, {}.", printable(path),
                            filter.blame ? "--blame" : "--slower-than",
                            profile.recording.is_of_memory() ? "without --mode memory" : "to pprof or HTML"));
  }
  std::set<std::string> keys(grouping.keys.begin(), grouping.keys.end());
  for (const TagCondition& condition : filter.where) keys.insert(condition.key);
  for (const std::string& key : keys) {
    if (count_values(profile.tags, key) == 0 && !profile.recording.labels.contains(key))
      warn(fmt::format("no sample in {} has the tag {}.", printable(path), key));
  }
  if (filter.slower_than) warn_of_untimed_calls(path, profile, filter);
  return {};
}

}  // namespace

std::string title_for(const std::vector<std::string>& paths) {
  constexpr std::size_t kMostInTitle = 3;
  if (paths.size() == 1 && paths[0] == "-") return {};
  return abridged_list(paths.size(), kMostInTitle,
                       [&](std::size_t index) { return std::string(base_name(paths[index])); });
}

Result<Profile> read_input(const std::string& path, const Filter& filter, const Grouping& grouping, Secrets secrets) {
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
  if (!profile.empty()) TRY(check_tags(path, profile, filter, grouping));
  profile.recording.shows_idle = filter.shows_idle;
  return with_idle_pools_marked(std::move(profile));
}

}  // namespace pystack::cli
