#include "formats/text/summary.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "formats/text/overview.h"
#include "profile/function_totals.h"
#include "profile/states.h"

namespace pystack {
namespace {

constexpr std::size_t kHottest = 10;
constexpr std::size_t kRowsOfOverview = 8;

// Resident memory has grown markedly if it has risen by both so many bytes and such a share.
constexpr double kMarkedGrowth = 32 << 20;
constexpr double kMarkedShare = 0.25;

// A saved profile may hold any number of warnings, of any length.
constexpr std::size_t kMaxWarnings = 16;
constexpr std::size_t kMaxWarningLength = 1024;

double percent(std::uint64_t part, std::uint64_t whole) {
  return 100.0 * static_cast<double>(part) / static_cast<double>(std::max<std::uint64_t>(whole, 1));
}

double percent(const Tally& part, const Tally& whole) {
  return whole.weight > 0 ? 100 * part.weight / whole.weight : 0;
}

std::string hottest_functions(const Profile& profile) {
  std::vector<FunctionTotal> totals = function_totals(profile);
  totals.resize(std::min(totals.size(), kHottest));
  std::string text = totals.empty() ? "" : "   own   total  function\n";
  for (const FunctionTotal& entry : totals) {
    if (entry.own.weight == 0) break;
    const Function& function = profile.stacks.function(entry.function);
    text += fmt::format("{:5.1f}%  {:5.1f}%  {}", percent(entry.own, profile.total()),
                        percent(entry.total, profile.total()), printable(function_text(function)));
    text += '\n';
  }
  return text;
}

std::string tables_of(const Profile& profile, const std::vector<std::string>& group_keys) {
  const std::string idle = describe_idle(profile.recording);
  return Overview(profile, kRowsOfOverview, group_keys).text() + hottest_functions(profile) + idle +
         (idle.empty() ? "" : "\n");
}

// Another profiler's file does not record the achieved sampling rate, and may have no sample counts.
std::string describe_imported(const Profile& profile) {
  const Recording& recording = profile.recording;
  const std::string count = with_commas(recording.count_of(profile.total()));
  const std::string length = recording.seconds > 0 ? fmt::format(" in {:.2f} s", recording.seconds) : "";
  if (!recording.amounts) {
    return fmt::format("{} samples{} of {} time, at {} Hz", count, length, mode_name(recording.mode),
                       hertz(recording.rate));
  }
  const auto& [decimals, measure] = *recording.amounts;
  const std::string of = recording.is_timed() ? fmt::format("{} time", mode_name(recording.mode))
                         : measure.empty()    ? "the file's numbers"
                                              : printable(measure);
  const std::string unit =
      recording.is_timed() || decimals > 0
          ? fmt::format(", in units of {:g}{}", std::pow(10.0, -decimals), recording.is_timed() ? " s" : "")
          : "";
  return fmt::format("Not samples but weights, of {}{}: {}{}", of, unit, count, length);
}

std::string describe_memory(const Profile& profile) {
  const Recording& recording = profile.recording;
  return fmt::format("{} became resident{} in {:.2f} s, and stayed", size_text(profile.total().weight),
                     recording.processes > 1 ? fmt::format(" in {} processes", with_commas(recording.processes)) : "",
                     recording.seconds);
}

double growth_of(const ResidentSeries& series) {
  return static_cast<double>(series.points.back().bytes) - static_cast<double>(series.points.front().bytes);
}

bool grew_markedly(const ResidentSeries& series) {
  return growth_of(series) >= std::max(kMarkedGrowth, kMarkedShare * static_cast<double>(series.points.front().bytes));
}

}  // namespace

std::string describe_growth(const Recording& recording) {
  const ResidentSeries* most = nullptr;
  std::size_t count = 0;
  for (const ResidentSeries& series : recording.resident) {
    if (!grew_markedly(series)) continue;
    ++count;
    if (most == nullptr || growth_of(series) > growth_of(*most)) most = &series;
  }
  if (most == nullptr) return {};
  return fmt::format(
      "Resident memory grew from {} to {} MiB in process {}{}. {}", with_commas(most->points.front().bytes >> 20),
      with_commas(most->points.back().bytes >> 20), most->pid,
      count > 1 ? fmt::format(", and markedly in {} more", with_commas(count - 1)) : "",
      recording.is_of_memory()
          ? fmt::format("While it runs, `pystack-sample dump --heap --pid {}` says what holds it.", most->pid)
          : "Record with `--mode memory` to see which lines it went to.");
}

std::string hertz(double rate) {
  return rate < 100 ? fmt::format("{:.3g}", rate)
                    : with_commas(static_cast<std::uint64_t>(std::llround(std::min(rate, 1e18))));
}

std::string describe_recording(const Profile& profile) {
  const Recording& recording = profile.recording;
  if (recording.is_of_memory()) return describe_memory(profile);
  if (recording.amounts || (recording.is_timed() && recording.ticks == 0 && !profile.empty())) {
    return describe_imported(profile);
  }
  if (!recording.is_timed())
    return with_commas(profile.total().samples) + " samples, of a mode and at a rate that are not known";
  const double achieved = recording.seconds > 0 ? static_cast<double>(recording.ticks) / recording.seconds : 0;
  const std::uint64_t count = profile.total().samples;
  const std::string samples =
      fmt::format("{} sample{}{}", with_commas(count), count == 1 ? "" : "s",
                  recording.processes > 1 ? fmt::format(" of {} processes", with_commas(recording.processes)) : "");
  const std::string length =
      recording.mode == Mode::Cpu
          ? fmt::format("for {:.2f} s of cpu time, taken in {:.2f} s", profile.total().weight / 1e9, recording.seconds)
          : fmt::format("in {:.2f} s of {} time", recording.seconds, mode_name(recording.mode));
  return fmt::format("{} {}, at {} Hz of the {} Hz asked for", samples, length, hertz(achieved), hertz(recording.rate));
}

std::vector<std::string> describe_warnings(const std::set<std::string>& warnings) {
  std::vector<std::string> lines;
  for (const std::string_view warning : warnings) {
    if (lines.size() == kMaxWarnings) break;
    lines.push_back(fmt::format("Warning: {}{}", printable(warning.substr(0, kMaxWarningLength)),
                                warning.size() > kMaxWarningLength ? "…" : ""));
  }
  if (warnings.size() > kMaxWarnings)
    lines.push_back("Further warnings: " + with_commas(warnings.size() - kMaxWarnings));
  return lines;
}

std::vector<std::string> describe_losses(const Recording& recording) {
  std::vector<std::string> lines;
  const auto note = [&](std::uint64_t count, const std::string& what) {
    if (count > 0) lines.push_back(fmt::format("{}: {}", what, with_commas(count)));
  };
  if (recording.is_of_memory()) {
    note(recording.lost_faults,
         "Page faults lost, because the sampler fell behind. Their memory goes with its neighbours'");
    if (recording.rough_bytes > 0) {
      lines.push_back("Memory whose stack is only that of a tick at about the same time: " +
                      size_text(static_cast<double>(recording.rough_bytes)));
    }
    if (recording.filtered_out > 0)
      lines.push_back("Memory that the filters left out: " + size_text(static_cast<double>(recording.filtered_out)));
  } else {
    note(recording.missed_ticks,
         fmt::format("Ticks missed ({:.1f}%), because the sampler could not run in time",
                     percent(recording.missed_ticks, recording.ticks + recording.missed_ticks)));
    note(recording.unnamed_calls,
         "Brief requests that count for no route, because theirs could not be read in time, or they match none");
  }
  note(
      recording.holes,
      fmt::format("Holes ({:.2f} s in all), which are charged to nobody, because the sampler was stopped or had no CPU",
                  recording.hole_seconds));
  note(recording.lost, "Samples lost, because the thread could not be read");
  note(recording.lost_tasks,
       "Samples of tasks lost, because they changed while they were read (--blocking reads those)");
  note(recording.broken, "Samples without their outer frames, shown under a marker");
  note(recording.lacking_lines, "Samples with a call too brief to tell its line, which is shown as 0");
  note(recording.unfinished, "Samples that may lack an innermost call too brief to read (--blocking reads those)");
  note(recording.unpaused,
       "Ticks read without a pause, because that was not known to be safe, or the target is traced or would not stop");
  note(recording.native_missed,
       "Samples without native frames, or without some, shown with a marker that says why (--blocking reads most of "
       "those)");
  note(recording.native_broken, "Samples without their outer native frames, shown under a marker");
  note(recording.native_scanned, "Samples in which a scan found the caller of code without unwind tables");
  note(recording.is_of_memory() ? 0 : recording.filtered_out,
       fmt::format("{} that the filters left out", recording.amounts ? "Weight" : "Samples"));
  if (recording.children_left_out) lines.emplace_back("Child processes were left out. --subprocesses samples them too");
  note(recording.unread_processes, "Processes left out, because they could not be read");
  note(recording.brief_processes, "Processes, Python or not, known to have come and gone before they could be read");
  std::ranges::move(describe_warnings(recording.warnings), std::back_inserter(lines));
  return lines;
}

std::string summarize(const Profile& profile, const std::vector<std::string>& group_keys) {
  std::string text =
      idle_weight(profile) > 0 ? tables_of(without_idle(profile), group_keys) : tables_of(profile, group_keys);
  if (const std::string growth = describe_growth(profile.recording); !growth.empty()) text += growth + '\n';
  text += describe_recording(profile) + '\n';
  const std::vector<std::string> losses = describe_losses(profile.recording);
  for (const std::string& line : losses) text += line + '\n';
  if (losses.empty() && profile.recording.ticks > 0 && profile.recording.is_timed()) text += "No samples were lost.\n";
  return text;
}

}  // namespace pystack
