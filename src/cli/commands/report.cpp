#include "cli/commands/report.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <optional>

#include "base/text.h"
#include "base/warning.h"
#include "cli/commands/report_input.h"
#include "cli/duration.h"
#include "cli/exit_status.h"
#include "cli/outputs.h"
#include "formats/text/writer.h"
#include "profile/transform/merge.h"
#include "sources/source_finder.h"

namespace pystack::cli {
namespace {

constexpr std::size_t kSummaryRows = 20;

// Refuses to overwrite an input: filters and most formats lose information, and a recording cannot be repeated.
Result<void> protect_inputs(const ReportOptions& options) {
  for (const std::string& output : options.outputs) {
    for (const std::string& input : options.inputs) {
      std::error_code ignored;
      if (output == "-" || !std::filesystem::equivalent(input, output, ignored)) continue;
      return fail(ErrorKind::Usage,
                  fmt::format("{} is both an input and an output. Write to another file.", printable(output)));
    }
  }
  return {};
}

Result<Profile> read_filtered(const std::string& path, const ReportOptions& options) {
  TRY_SET(Profile profile, read_input(path, options.filter, options.grouping, options.secrets));
  if (!options.filter.empty()) profile = filtered(profile, options.filter);
  // Bound the memory of a merge: all inputs together get four times the capacity of one timeline.
  if (options.inputs.size() > 1) profile.timeline.coarsen_to(4 * Timeline::kCapacity / options.inputs.size());
  return profile;
}

Result<Profile> read_all(const ReportOptions& options) {
  std::optional<Profile> all;
  // The first recording whose mode and rate are known, or else the first of all. Kept separately because `all` loses
  // its mode and rate when a file without them is merged in.
  Recording described;
  std::string described_path;
  for (const std::string& path : options.inputs) {
    TRY_SET(Profile next, read_filtered(path, options));
    if (!all || (!described.is_timed() && next.recording.is_timed() && !described.amounts && !next.recording.amounts)) {
      described = next.recording;
      described_path = path;
    }
    Result<void> merged = check_alike(described, next.recording);
    if (merged && all) merged = merge(*all, next);
    if (!merged) {
      return fail(ErrorKind::Usage, fmt::format("cannot merge {} and {}: {}", printable(described_path),
                                                printable(path), merged.error().message));
    }
    if (!all) all = std::move(next);
  }
  if (described.is_timed() && !all->recording.is_timed()) {
    warn(
        "one of the files does not say its mode or rate, so the result has only counts, which were added as they are.");
  }
  return *std::move(all);
}

Result<void> keep_period(Profile& profile, const ReportOptions& options) {
  if ((options.since.empty() && options.until.empty()) || profile.empty()) return {};
  if (profile.recording.is_of_memory()) {
    return fail(ErrorKind::Usage,
                "a profile of memory has no times for --since and --until. Record in parts with --rotate.");
  }
  if (profile.timeline.empty()) {
    return fail(
        ErrorKind::Usage,
        "--since and --until need the times of the samples, which not every file here has. Record to pprof or HTML.");
  }
  const Duration from = parse_moment(options.since, profile.recording.start).value_or(Duration::min());
  const Duration until = parse_moment(options.until, profile.recording.start).value_or(Duration::max());
  if (from >= until) return fail(ErrorKind::Usage, "--since must be earlier than --until.");
  keep_between(profile, from, until);
  return {};
}

Result<void> run(const ReportOptions& options) {
  TRY(protect_inputs(options));
  SourceFinder finder;
  for (const std::string& folder : options.source_folders) TRY(finder.search(folder));
  std::optional<Outputs> outputs;
  if (!options.outputs.empty() || !options.format.empty()) {
    TRY_SET(outputs, Outputs::prepare(options.outputs, options.format));
  }
  TRY_SET(Profile profile, read_all(options));
  TRY(keep_period(profile, options));
  profile.recording.shows_idle = options.filter.shows_idle;
  if (profile.empty()) {
    warn((options.filter.empty() && options.since.empty() && options.until.empty()) ||
                 profile.recording.filtered_out == 0
             ? "the profile is empty."
             : "the filters left no sample. Without them, `report` lists the names that there are.");
  }
  if (options.no_source) profile.sources.clear();
  if (!options.source_folders.empty() && outputs && outputs->want_sources()) finder.fill(profile, options.secrets);
  if (!options.grouping.empty()) profile = regroup(profile, options.grouping);
  if (outputs && profile.recording.subject.empty()) profile.recording.subject = title_for(options.inputs);
  if (outputs) return outputs->write(profile);
  TRY_SET(const auto file, platform::prepare_output("-"));
  return file->write(
      [&](std::ostream& out) { write_tables(std::move(profile), kSummaryRows, options.grouping.keys, out); });
}

}  // namespace

int report_on(const ReportOptions& options) {
  platform::expect_burst_of_allocations();
  const Result<void> done = run(options);
  return done ? 0 : report(done.error());
}

}  // namespace pystack::cli
