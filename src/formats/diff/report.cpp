#include "formats/diff/report.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/json_writer.h"
#include "base/source_text.h"
#include "base/text.h"
#include "formats/diff/page.h"
#include "formats/text/overview.h"

namespace pystack {
namespace {

using Verdict = Comparison::Verdict;
using Quote = std::string (*)(std::string_view);

constexpr std::size_t kMostRows = 20;  // For each direction of change.
constexpr double kLeastPointsListed = 0.5;

// GitHub shows no job summary of more than 1 MiB.
constexpr std::size_t kLongestInMarkdown = 500;

std::string as_it_is(std::string_view text) { return std::string(text); }
std::string for_terminal(std::string_view text) { return printable(text); }

// A code span disables markup, but a backtick would end the span and a `|` would end the table cell.
std::string code_span(std::string_view text) {
  return fmt::format("`{}`", printable(cut_to(text, kLongestInMarkdown), "`|"));
}

const std::string& place_of(const Function& function) {
  return function.file.empty() ? function.module : function.file;
}

std::string name_of(const Function& function) {
  return place_of(function).empty() ? function.name : fmt::format("{} ({})", function.name, place_of(function));
}

std::string amount(const Comparison& comparison, double value) {
  return comparison.measure == Measure::Time ? fmt::format("{:.3f} s", value) : fmt::format("{:.1f}%", value);
}

std::string difference(const Comparison& comparison, double value) {
  const int digits = comparison.measure == Measure::Time ? 3 : 1;
  return fmt::format("{:+.{}f}", std::abs(value) < std::pow(10, -digits) / 2 ? 0.0 : value, digits);
}

std::string with_margin(const Comparison& comparison, const Change& change) {
  return difference(comparison, change.growth()) + " ± " + difference(comparison, change.margin).substr(1);
}

std::string limit_of(const Comparison& comparison) {
  std::string points = fmt::format("{:g} point{}", comparison.limit, comparison.limit == 1 ? "" : "s");
  if (comparison.measure == Measure::Share) return points;
  return fmt::format("{} ({})", points, amount(comparison, comparison.limit * comparison.point));
}

std::string reason(const Comparison& comparison, Quote quote) {
  const std::string limit = limit_of(comparison);
  if (!comparison.cause) return fmt::format("no function grew by more than {}.", limit);
  const Change& cause = *comparison.cause;
  const std::string went =
      fmt::format("{} went from {} to {} ({})", quote(name_of(cause.function)), amount(comparison, cause.before),
                  amount(comparison, cause.after), with_margin(comparison, cause));
  return comparison.verdict == Verdict::Regressed
             ? fmt::format("{}, past the limit of {}.", went, limit)
             : fmt::format("{}: the noise may hide a growth of more than {}. More or longer runs narrow it.", went,
                           limit);
}

constexpr double kSeveralThreads = 1.5;

// The mean number of threads or tasks sampled per tick. Zero if it is not known.
double threads_at_a_tick(const Comparison::Side& side) {
  const std::uint64_t ticks = side.all_runs.recording.ticks;
  return ticks == 0 ? 0 : static_cast<double>(side.samples) / static_cast<double>(ticks);
}

std::string describe(const Comparison::Side& side) {
  std::string runs = fmt::format(
      "{} run{}, {}", side.runs, side.runs == 1 ? "" : "s",
      side.all_runs.recording.amounts ? "weights in place of samples" : with_commas(side.samples) + " samples");
  const std::uint64_t lost = side.all_runs.recording.lost + side.all_runs.recording.lost_tasks;
  if (lost > 0) runs += fmt::format(" and {} lost", with_commas(lost));
  if (side.seconds > 0) runs += fmt::format(", {:.3f} s a run", side.seconds / static_cast<double>(side.runs));
  if (side.seconds > 0 && threads_at_a_tick(side) >= kSeveralThreads) runs += " in all its threads";
  return runs;
}

std::vector<std::string> notes_on(const Comparison& comparison) {
  const bool is_by_share = comparison.measure == Measure::Share;
  const bool has_spread = comparison.before.runs + comparison.after.runs > 2;
  std::vector<std::string> notes{
      fmt::format("Before: {}. After: {}.", describe(comparison.before), describe(comparison.after)),
      fmt::format("{}, callees included. ± is a {:g}% interval, from {}.",
                  is_by_share ? "Shares of the run" : "Seconds a run", 100 * kConfidence,
                  has_spread ? "the spread between the runs" : "sampling alone"),
  };
  if (comparison.before.all_runs.recording.amounts || comparison.after.all_runs.recording.amounts) {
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
  if (!has_spread) notes.emplace_back("Runs differ by more than sampling explains. For a gate, give four runs a side.");
  if (is_by_share && comparison.verdict == Verdict::Regressed && comparison.before.seconds > 0 &&
      comparison.after.seconds > 0 && comparison.cause->growth_in_seconds <= 0) {
    notes.emplace_back("Its share grew but its time did not: the rest of the program, or the machine, became faster.");
  }
  if (std::string idle = describe_idle(comparison.before.all_runs.recording, comparison.after.all_runs.recording);
      !idle.empty())
    notes.push_back(std::move(idle));
  return notes;
}

struct Section {
  std::string_view title;
  std::vector<const Change*> rows;
  std::size_t left_out = 0;
};

std::vector<Section> sections_of(const Comparison& comparison) {
  std::vector<Section> sections{{"Slower", {}}, {"Faster", {}}, {"Within the noise", {}}};
  for (const Change& change : comparison.changes) {
    const double points = std::abs(change.growth()) / comparison.point;
    if (change.is_regression || (change.is_beyond_noise() && points >= kLeastPointsListed)) {
      sections[change.growth() > 0 ? 0 : 1].rows.push_back(&change);
    } else if (points > std::max(comparison.limit, kLeastPointsListed)) {
      sections[2].rows.push_back(&change);
    }
  }
  for (Section& section : sections) {
    // Callers grow as much as their callees and could fill the table, so rank the cause and the deeper frames first.
    const auto rank = [&](const Change* change) {
      const bool is_cause = comparison.cause && comparison.cause->function == change->function;
      return std::tuple(is_cause, change->is_regression, std::abs(change->growth()), change->depth);
    };
    std::stable_sort(section.rows.begin(), section.rows.end(), [&](auto a, auto b) { return rank(a) > rank(b); });
    section.left_out = section.rows.size() - std::min(section.rows.size(), kMostRows);
    section.rows.resize(section.rows.size() - section.left_out);
  }
  std::erase_if(sections, [](const Section& section) { return section.rows.empty(); });
  return sections;
}

using Cells = std::array<std::string, 5>;

Cells headings() { return {"before", "after", "change", "own", "function"}; }

Cells cells_of(const Comparison& comparison, const Change& change, Quote quote) {
  std::string name = quote(name_of(change.function));
  if (change.before == 0 || change.after == 0) name += change.before == 0 ? ", new" : ", gone";
  if (change.is_regression) name += ", past the limit";
  return {amount(comparison, change.before), amount(comparison, change.after), with_margin(comparison, change),
          difference(comparison, change.own_growth), std::move(name)};
}

void write_change(const Change& change, JsonWriter& json) {
  json.begin_object_on_new_line();
  json.member("function", change.function.name);
  json.member("file", place_of(change.function));
  json.member("before", change.before);
  json.member("after", change.after);
  json.member("margin", change.margin);
  json.member("own_change", change.own_growth);
  json.member("regressed", change.is_regression);
  json.end_object();
}

void write_side(const Comparison::Side& side, JsonWriter& json) {
  json.begin_object();
  json.member("runs", side.runs);
  json.member("samples", side.samples);
  json.end_object();
}

}  // namespace

void write_diff_text(const Comparison& comparison, std::ostream& out) {
  const auto print = [&](const Cells& cells) {
    out << fmt::format("{:>9} {:>9} {:>16} {:>7}  {}\n", cells[0], cells[1], cells[2], cells[3], cells[4]);
  };
  out << fmt::format("{}: {}\n", verdict_name(comparison.verdict), reason(comparison, for_terminal));
  for (const Section& section : sections_of(comparison)) {
    out << fmt::format("\n{}\n", section.title);
    print(headings());
    for (const Change* change : section.rows) print(cells_of(comparison, *change, for_terminal));
    if (section.left_out > 0) out << fmt::format("   and {} more\n", with_commas(section.left_out));
  }
  out << fmt::format("\n{}\n", fmt::join(notes_on(comparison), "\n"));
}

void write_diff_markdown(const Comparison& comparison, std::ostream& out) {
  const auto print = [&](const Cells& cells) { out << fmt::format("| {} |\n", fmt::join(cells, " | ")); };
  out << fmt::format("**{}**: {}\n", verdict_name(comparison.verdict), reason(comparison, code_span));
  for (const Section& section : sections_of(comparison)) {
    out << fmt::format("\n#### {}\n\n", section.title);
    print(headings());
    print({"--:", "--:", "--:", "--:", "---"});
    for (const Change* change : section.rows) print(cells_of(comparison, *change, code_span));
    if (section.left_out > 0) print({"", "", "", "", fmt::format("and {} more", with_commas(section.left_out))});
  }
  out << fmt::format("\n{}\n", fmt::join(notes_on(comparison), "\n"));
}

void write_diff_json(const Comparison& comparison, std::ostream& out) {
  JsonWriter json(out);
  json.begin_object();
  json.member("schema", 1);
  json.member("verdict", verdict_name(comparison.verdict));
  json.member("by", comparison.measure == Measure::Time ? "time" : "share");
  json.member("limit", comparison.limit);
  write_side(comparison.before, json.key("before"));
  write_side(comparison.after, json.key("after"));
  json.key("cause");
  comparison.cause ? write_change(*comparison.cause, json) : json.value(nullptr);
  json.key("functions").array(comparison.changes, [&](const Change& change) { write_change(change, json); });
  json.end_object();
}

void write_diff_page(const Comparison& comparison, std::ostream& out) {
  DiffPage page;
  page.verdict = verdict_name(comparison.verdict);
  page.notes = notes_on(comparison);
  page.notes.insert(page.notes.begin(), reason(comparison, as_it_is));
  for (const Change& change : comparison.changes) {
    page.rows.push_back({change.function.name, place_of(change.function), change.before, change.after, change.margin});
  }
  page.by_time = comparison.measure == Measure::Time;
  write_html_diff(comparison.before.all_runs, comparison.after.all_runs, page, out);
}

}  // namespace pystack
