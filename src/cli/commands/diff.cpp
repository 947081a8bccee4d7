#include "cli/commands/diff.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <iostream>
#include <set>

#include "base/text.h"
#include "base/warning.h"
#include "cli/commands/report_input.h"
#include "cli/exit_status.h"
#include "cli/output_choice.h"
#include "formats/diff/writers.h"
#include "platform/platform.h"
#include "profile/states.h"
#include "profile/transform/merge.h"
#include "sources/source_finder.h"

namespace pystack::cli {
namespace {

constexpr int kGateFailed = 1;

struct DiffFormat {
  std::string_view name;
  std::string_view extension;
  void (*write)(const Comparison&, std::ostream&);
};

constexpr std::array kFormats{
    DiffFormat{"text", ".txt", write_diff_text},
    DiffFormat{"markdown", ".md", write_diff_markdown},
    DiffFormat{"json", ".json", write_diff_json},
    DiffFormat{"html", ".html", write_diff_page},
};

struct Output {
  std::string path;
  const DiffFormat* format;
  std::unique_ptr<platform::OutputFile> file;
};

Result<const DiffFormat*> format_for(const std::string& path, std::string_view asked, bool is_alone) {
  FormatHints hints{asked, "", "text"};
  for (const DiffFormat& format : kFormats) {
    if (path.ends_with(format.extension)) hints.by_extension = format.name;
  }
  TRY_SET(const std::string_view name, choose_format(path, is_alone, hints, list_diff_formats()));
  for (const DiffFormat& format : kFormats) {
    if (format.name == name) return &format;
  }
  return fail(ErrorKind::Usage,
              fmt::format("diff has no format named {}. Choose from {}.", printable(name), list_diff_formats()));
}

bool is_input(const std::string& path, const DiffOptions& options) {
  const auto is_same = [&](const std::string& input) {
    std::error_code ignored;
    return platform::can_be_rewritten(path) && std::filesystem::equivalent(path, input, ignored);
  };
  return std::any_of(options.before.begin(), options.before.end(), is_same) ||
         std::any_of(options.after.begin(), options.after.end(), is_same);
}

// Adds a text output on stdout, unless the user named stdout as an output already.
Result<std::vector<Output>> prepare_outputs(const DiffOptions& options) {
  TRY_SET(const bool names_stdout, has_stdout(options.outputs));
  std::vector<std::string> paths = options.outputs;
  if (!names_stdout) paths.insert(paths.begin(), "-");
  std::vector<Output> outputs;
  for (const std::string& path : paths) {
    if (is_input(path, options)) {
      return fail(ErrorKind::Usage,
                  fmt::format("{} is one of the runs. Choose another file with -o.", printable(path)));
    }
    const bool is_extra = path == "-" && !names_stdout && paths.size() > 1;
    TRY_SET(const DiffFormat* format, format_for(path, is_extra ? "" : options.format, options.outputs.size() <= 1));
    TRY_SET(auto file, platform::prepare_output(path));
    outputs.push_back({path, format, std::move(file)});
  }
  return outputs;
}

// Reads the runs, and refuses those that cannot be compared with the others.
class RunReader {
 public:
  explicit RunReader(const DiffOptions& options) : options_(options) {}

  Result<Profile> read(const std::string& path) {
    TRY_SET(Profile run, read_input(path, options_.filter, options_.grouping, options_.secrets));
    TRY(check_kind(path, run));
    if (options_.no_source) run.sources.clear();
    const bool was_empty = run.empty();
    if (!options_.filter.empty()) run = filtered(run, options_.filter);
    if (!run.empty() || run.recording.is_of_memory())
      return options_.grouping.empty() ? std::move(run) : regroup(run, options_.grouping);
    return fail(ErrorKind::File, was_empty
                                     ? fmt::format("{} holds no samples. Record a longer run.", printable(path))
                                     : fmt::format("the filters leave no sample of {}. Loosen them.", printable(path)));
  }

 private:
  Result<void> check_kind(const std::string& path, const Profile& run) {
    const Recording& recording = run.recording;
    if (recording.is_of_memory() ? options_.measure == Measure::Time : options_.measure == Measure::Memory) {
      return fail(ErrorKind::Usage, fmt::format("{} does not say that it is of {}. Leave out --by.", printable(path),
                                                measure_name(*options_.measure)));
    }
    if (!recording.is_timed() && options_.measure == Measure::Time) {
      return fail(ErrorKind::Usage, fmt::format("{} does not say how long a sample is. Compare by share, or record "
                                                "with `-o FILE.pb.gz`.",
                                                printable(path)));
    }
    for (const auto& [other_path, other] : earlier_) {
      const Result<void> alike = check_same_kind(other, recording);
      if (alike) continue;
      return fail(ErrorKind::Usage, fmt::format("{} and {} cannot be compared: {}", printable(other_path),
                                                printable(path), alike.error().message));
    }
    earlier_.emplace_back(path, recording);
    return {};
  }

  const DiffOptions& options_;
  std::vector<std::pair<std::string, Recording>> earlier_;
};

// A run that counts twice would make the noise look smaller than it is.
Result<void> check_distinct(const std::vector<std::string>& paths) {
  std::set<std::filesystem::path> seen;
  for (const std::string& path : paths) {
    std::error_code error;
    const std::filesystem::path place = std::filesystem::canonical(path, error);
    if (error || seen.insert(place).second) continue;
    return fail(ErrorKind::Usage, fmt::format("{} is given twice on one side. Give each run once.", printable(path)));
  }
  return {};
}

bool has_machine_code(const Profile& profile) {
  const std::vector<Tally> totals = profile.total_tallies();
  for (StackId id = 1; id < totals.size(); ++id) {
    const FrameKind kind = profile.stacks.function(profile.stacks.frame(profile.stacks.innermost(id)).function).kind;
    if (!totals[id].empty() && kind == FrameKind::Native) return true;
  }
  return false;
}

Measure usual_measure(const Profile& run) { return run.recording.is_of_memory() ? Measure::Memory : Measure::Share; }

Result<Comparison> compare(const DiffOptions& options) {
  TRY(check_distinct(options.before));
  TRY(check_distinct(options.after));
  RunReader reader(options);
  SourceFinder finder;
  for (const std::string& folder : options.source_folders) TRY(finder.search(folder));
  std::optional<Comparer> whole;
  std::optional<Comparer> busy;  // The same without idle samples, from the first run that has any.
  std::set<bool> have_states;
  // The "after" runs are added first, so that a renamed function is shown under its current name.
  for (const auto& [paths, add] :
       {std::pair(&options.after, &Comparer::add_after), std::pair(&options.before, &Comparer::add_before)}) {
    for (const std::string& path : *paths) {
      TRY_SET(Profile run, reader.read(path));
      if (paths == &options.after && !options.source_folders.empty()) finder.fill(run, options.secrets);
      if (!whole) whole.emplace(options.measure.value_or(usual_measure(run)), options.grouping.keys.size());
      have_states.insert(run.recording.has_states);
      if (!busy && idle_weight(run) > 0) busy = whole;
      ((*whole).*add)(run);
      if (busy) ((*busy).*add)(without_idle(std::move(run)));
    }
  }
  if (busy && have_states.size() > 1) {
    warn("not every run has states, so idle samples count in all of them.");
    busy.reset();
  }
  Comparison comparison = (busy ? *busy : *whole).compare(options.limit);
  if (std::string& subject = comparison.after.all_runs.recording.subject; subject.empty())
    subject = fmt::format("{} → {}", title_for(options.before), title_for(options.after));
  if (has_machine_code(comparison.before.all_runs) != has_machine_code(comparison.after.all_runs)) {
    warn("only one side has native frames, so they all count as changes. Record both with --native, or neither.");
  }
  return comparison;
}

}  // namespace

std::string list_diff_formats() {
  std::string text;
  for (const DiffFormat& format : kFormats) {
    text += fmt::format("{}{} ({})", text.empty() ? "" : ", ", format.name, format.extension);
  }
  return text;
}

int diff(const DiffOptions& options) {
  const Result<std::vector<Output>> outputs = prepare_outputs(options);
  if (!outputs) return report(outputs.error());
  const Result<Comparison> comparison = compare(options);
  if (!comparison) return report(comparison.error());
  int status = 0;
  for (const Output& output : *outputs) {
    const Result<void> written = output.file->write([&](std::ostream& out) { output.format->write(*comparison, out); });
    if (!written) status = report(written.error());
    if (written && !platform::names_stdout(output.path)) std::cerr << fmt::format("Wrote {}\n", printable(output.path));
  }
  return (options.is_gate || options.limit.is_strict) && comparison->fails_gate() ? kGateFailed : status;
}

}  // namespace pystack::cli
