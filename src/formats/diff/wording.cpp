#include "formats/diff/wording.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/source_text.h"
#include "base/text.h"
#include "formats/text/overview.h"
#include "formats/text/summary.h"
#include "profile/excerpts.h"

namespace pystack::diff {
namespace {

constexpr std::size_t kLongestSource = 160;

// Halves go away from zero, also those that a sum has missed by a hair. web/report/wording.js rounds alike.
double rounded_for(const Comparison& comparison, double value) {
  const double scale = comparison.measure == Measure::Time ? 1000 : 10;
  const double steps = std::floor(std::abs(value) * scale + 0.5 + 1e-4);
  return steps == 0 ? 0 : std::copysign(steps / scale, value);
}

std::string limit_of(const Comparison& comparison, bool is_in_group) {
  const Limit& limit = comparison.limit;
  if (limit.is_relative) return fmt::format("{:g}% of its earlier figure", limit.value);
  std::string points = fmt::format("{:g} point{}", limit.value, limit.value == 1 ? "" : "s");
  if (comparison.measure == Measure::Share) return points;
  return fmt::format("{} ({})", points,
                     amount(comparison, is_in_group ? comparison.cause->limit : limit.value * comparison.point));
}

std::string line_sentence(const Comparison& comparison, const Change& cause, Quote quote) {
  const LineChange* line = main_line(cause);
  if (line == nullptr) return {};
  const Excerpt* excerpt = excerpt_in(comparison.after.all_runs.sources, cause.function.file);
  const std::string text = cut_to(text_of_line(excerpt, line->line), kLongestSource);
  return fmt::format(" It {}grew most at {} ({}){}", cause.are_lines_guessed ? "probably " : "",
                     quote(fmt::format("{}:{}", cause.function.file, line->line)), difference(comparison, line->growth),
                     text.empty() ? "." : ": " + quote(text));
}

bool has_spread(const Comparison& comparison) { return comparison.before.runs + comparison.after.runs > 2; }

std::string describe_margins(const Comparison& comparison) {
  if (!has_margins(comparison)) return "One run a side does not show the noise. For a gate, give four.";
  return fmt::format("± is a {:g}% interval, from {}.", 100 * kConfidence,
                     has_spread(comparison) ? "the spread between the runs" : "sampling alone");
}

constexpr double kSeveralThreads = 1.5;

// The mean number of threads or tasks sampled per tick. Zero if it is not known.
double threads_at_a_tick(const Comparison::Side& side) {
  const std::uint64_t ticks = side.all_runs.recording.ticks;
  return ticks == 0 ? 0 : static_cast<double>(side.samples) / static_cast<double>(ticks);
}

std::string describe(const Comparison::Side& side) {
  if (side.all_runs.recording.is_of_memory()) {
    return fmt::format("{} run{}, {} kept in each", side.runs, side.runs == 1 ? "" : "s",
                       size_text(static_cast<double>(side.samples) / static_cast<double>(side.runs)));
  }
  std::string runs = fmt::format(
      "{} run{}, {}", side.runs, side.runs == 1 ? "" : "s",
      side.all_runs.recording.amounts ? "weights in place of samples" : with_commas(side.samples) + " samples");
  const std::uint64_t lost = side.all_runs.recording.lost + side.all_runs.recording.lost_tasks;
  if (lost > 0) runs += fmt::format(" and {} lost", with_commas(lost));
  if (side.seconds > 0) runs += fmt::format(", {:.3f} s a run", side.seconds / static_cast<double>(side.runs));
  if (side.seconds > 0 && threads_at_a_tick(side) >= kSeveralThreads) runs += " in all its threads";
  return runs;
}

}  // namespace

std::string name_of(const Function& function) {
  return place_of(function).empty() ? function.name : fmt::format("{} ({})", function.name, place_of(function));
}

std::string amount(const Comparison& comparison, double value) {
  value = rounded_for(comparison, value);
  if (comparison.measure == Measure::Time) return fmt::format("{:.3f} s", value);
  return fmt::format("{:.1f}{}", value, comparison.measure == Measure::Memory ? " MiB" : "%");
}

std::string difference(const Comparison& comparison, double value) {
  return fmt::format("{:+.{}f}", rounded_for(comparison, value), comparison.measure == Measure::Time ? 3 : 1);
}

bool has_margins(const Comparison& comparison) {
  return has_spread(comparison) || !comparison.before.all_runs.recording.is_of_memory();
}

std::string with_margin(const Comparison& comparison, const Change& change) {
  if (!has_margins(comparison)) return difference(comparison, change.growth());
  return difference(comparison, change.growth()) + " ± " + difference(comparison, change.margin).substr(1);
}

const LineChange* main_line(const Change& change) {
  if (change.lines.empty()) return nullptr;
  const LineChange& line = change.growth() > 0 ? change.lines.front() : change.lines.back();
  return line.growth * change.growth() > 0 ? &line : nullptr;
}

std::string course_of(const Comparison& comparison, const Change& change, Quote quote) {
  return fmt::format("{} went from {} to {} ({})", quote(name_of(change.function)), amount(comparison, change.before),
                     amount(comparison, change.after), with_margin(comparison, change));
}

std::string reason(const Comparison& comparison, Quote quote) {
  const bool is_in_group = comparison.is_of_first_group && comparison.groups[0].is_cause_inside;
  const std::string limit = limit_of(comparison, is_in_group);
  if (!comparison.cause) return fmt::format("no function grew by more than {}.", limit);
  const Change& cause = *comparison.cause;
  const std::string went =
      (is_in_group ? fmt::format("within {}, ", quote(comparison.groups[0].total.function.name)) : "") +
      course_of(comparison, cause, quote);
  return comparison.verdict == DiffVerdict::Regressed
             ? fmt::format("{}, past the limit of {}.{}", went, limit, line_sentence(comparison, cause, quote))
             : fmt::format("{}: the noise may hide a growth of more than {}. More or longer runs narrow it.", went,
                           limit);
}

std::vector<std::string> notes_on(const Comparison& comparison) {
  const bool is_by_share = comparison.measure == Measure::Share;
  std::vector<std::string> notes{
      fmt::format("Before: {}. After: {}.", describe(comparison.before), describe(comparison.after)),
      fmt::format("{}, callees included. {}",
                  is_by_share                           ? "Shares of the run"
                  : comparison.measure == Measure::Time ? "Seconds a run"
                                                        : "MiB kept in a run",
                  describe_margins(comparison)),
  };
  if (has_margins(comparison) &&
      (comparison.before.all_runs.recording.amounts || comparison.after.all_runs.recording.amounts)) {
    notes.emplace_back("Weights do not say how many samples were taken, so ± leaves out the noise of their sampling.");
  }
  const double holes_before = comparison.before.all_runs.recording.hole_seconds;
  const double holes_after = comparison.after.all_runs.recording.hole_seconds;
  if (holes_before + holes_after > 0) {
    notes.push_back(
        fmt::format("The recordings have holes, of {:.2f} s before and {:.2f} s after, in which the sampler "
                    "could not run. ± includes what those may hide.",
                    holes_before, holes_after));
  }
  const double threads = threads_at_a_tick(comparison.before);
  if (threads >= kSeveralThreads && comparison.before.all_runs.recording.mode == Mode::Wall) {
    notes.push_back(
        fmt::format("The total is that of {:.0f} threads. Those that only wait make every change look smaller: choose "
                    "with --thread, or record with `--mode cpu`.",
                    threads));
  }
  if (comparison.cause && comparison.cause->are_lines_guessed) {
    notes.emplace_back(
        "The function has been edited, and its lines were matched without their text. HTML recordings hold that.");
  }
  if (comparison.groups.size() > 1) {
    notes.push_back(fmt::format("Each of the {} groups has a wider ±, so that all of those hold at once.",
                                with_commas(comparison.groups.size())));
  }
  if (!has_spread(comparison) && has_margins(comparison))
    notes.emplace_back("Runs differ by more than sampling explains. For a gate, give four runs a side.");
  if (is_by_share && comparison.verdict == DiffVerdict::Regressed && comparison.before.seconds > 0 &&
      comparison.after.seconds > 0 && comparison.cause->growth_in_seconds <= 0) {
    notes.emplace_back("Its share grew but its time did not: the rest of the program, or the machine, became faster.");
  }
  if (std::string idle = describe_idle(comparison.before.all_runs.recording, comparison.after.all_runs.recording);
      !idle.empty())
    notes.push_back(std::move(idle));
  std::ranges::move(describe_warnings(comparison.warnings), std::back_inserter(notes));
  return notes;
}

}  // namespace pystack::diff
