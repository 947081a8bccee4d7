// A comparison as tables, for a terminal or in Markdown.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/source_text.h"
#include "base/text.h"
#include "formats/diff/wording.h"
#include "formats/diff/writers.h"

namespace pystack {
namespace {

using namespace diff;

constexpr std::size_t kMostRows = 20;  // Of each table.
constexpr double kLeastPointsListed = 0.5;

// GitHub shows no job summary of more than 1 MiB.
constexpr std::size_t kLongestInMarkdown = 500;

std::string for_terminal(std::string_view text) { return printable(text); }

// A code span disables markup, but a backtick would end the span and a `|` would end the table cell.
std::string code_span(std::string_view text) {
  return fmt::format("`{}`", printable(cut_to(text, kLongestInMarkdown), "`|"));
}

// The last is aligned to the left, and the others to the right.
using Cells = std::vector<std::string>;

struct Table {
  std::string_view title;
  Cells headings;
  std::vector<Cells> rows = {};
  std::string rest = {};  // On the rows that were left out.
};

std::string new_or_gone(const Change& change) {
  return change.before == 0 ? ", new" : change.after == 0 ? ", gone" : "";
}

Table table_of(std::string_view title, std::vector<const Change*> changes, const Comparison& comparison, Quote quote) {
  // Callers grow as much as their callees and could fill the table, so rank the cause and the deeper frames first.
  std::ranges::stable_sort(changes, std::greater(), [&](const Change* change) {
    const bool is_cause = comparison.cause && comparison.cause->id == change->id;
    return std::tuple(is_cause, change->is_regression(), std::abs(change->growth()), change->depth);
  });
  Table table{title, {"before", "after", "change", "own", "line", "function"}};
  for (const Change* change : std::span(changes).first(std::min(changes.size(), kMostRows))) {
    const LineChange* line = main_line(*change);
    table.rows.push_back({amount(comparison, change->before), amount(comparison, change->after),
                          with_margin(comparison, *change), difference(comparison, change->own_growth),
                          line != nullptr ? std::to_string(line->line) + (change->are_lines_guessed ? "?" : "") : "",
                          quote(name_of(change->function)) + new_or_gone(*change) +
                              (change->is_regression() ? ", past the limit" : "")});
  }
  if (changes.size() > kMostRows) table.rest = fmt::format("and {} more", with_commas(changes.size() - kMostRows));
  return table;
}

Table table_of_groups(const Comparison& comparison, Quote quote) {
  Table table{"Verdicts by group", {"before", "after", "change", "verdict", "group"}};
  std::array<std::size_t, 3> left_out{};
  for (const GroupComparison& group : comparison.groups) {
    if (table.rows.size() == kMostRows) {
      ++left_out.at(static_cast<std::size_t>(group.verdict));
      continue;
    }
    std::string text = quote(group.total.function.name) + new_or_gone(group.total);
    if (group.is_cause_inside) {
      text += ": within it, " + course_of(comparison, *group.cause, quote);
      const LineChange* line = main_line(*group.cause);
      if (line != nullptr && group.verdict == DiffVerdict::Regressed)
        text += fmt::format(", most on line {}", line->line);
    }
    table.rows.push_back({amount(comparison, group.total.before), amount(comparison, group.total.after),
                          with_margin(comparison, group.total), verdict_name(group.verdict), std::move(text)});
  }
  for (const DiffVerdict verdict : {DiffVerdict::Regressed, DiffVerdict::Inconclusive, DiffVerdict::Unchanged}) {
    if (const std::size_t count = left_out.at(static_cast<std::size_t>(verdict)); count > 0)
      table.rest +=
          fmt::format("{} {} {}", table.rest.empty() ? "and" : ",", with_commas(count), verdict_name(verdict));
  }
  return table;
}

std::vector<Table> tables_of(const Comparison& comparison, Quote quote) {
  std::vector<const Change*> slower;
  std::vector<const Change*> faster;
  std::vector<const Change*> noisy;
  for (const Change& change : comparison.changes) {
    if (change.is_group) continue;
    const double size = std::abs(change.growth());
    const double least = kLeastPointsListed * comparison.point;
    if (change.is_regression() || (change.is_beyond_noise() && size >= least)) {
      (change.growth() > 0 ? slower : faster).push_back(&change);
    } else if (size > std::max(change.limit, least)) {
      noisy.push_back(&change);
    }
  }
  const bool is_of_memory = comparison.before.all_runs.recording.is_of_memory();
  std::vector<Table> tables{table_of_groups(comparison, quote),
                            table_of(is_of_memory ? "Keeps more" : "Slower", slower, comparison, quote),
                            table_of(is_of_memory ? "Keeps less" : "Faster", faster, comparison, quote),
                            table_of("Within the noise", noisy, comparison, quote)};
  std::erase_if(tables, [](const Table& table) { return table.rows.empty(); });
  return tables;
}

// In code points. Only "±" is more than a byte in a cell that is padded.
std::size_t width_of(const std::string& cell) { return cell.size() - (cell.find("±") == std::string::npos ? 0 : 1); }

void write_aligned(const Table& table, std::ostream& out) {
  std::vector<Cells> lines{table.headings};
  lines.insert(lines.end(), table.rows.begin(), table.rows.end());
  std::vector<std::size_t> widths(table.headings.size() - 1);
  for (const Cells& cells : lines) {
    for (std::size_t column = 0; column < widths.size(); ++column)
      widths[column] = std::max(widths[column], width_of(cells[column]));
  }
  for (const Cells& cells : lines) {
    for (std::size_t column = 0; column < widths.size(); ++column)
      out << std::string(3 + widths[column] - width_of(cells[column]), ' ') << cells[column];
    out << "  " << cells.back() << '\n';
  }
  if (!table.rest.empty()) out << "   " << table.rest << '\n';
}

}  // namespace

void write_diff_text(const Comparison& comparison, std::ostream& out) {
  out << fmt::format("{}: {}\n", verdict_name(comparison.verdict), reason(comparison, for_terminal));
  for (const Table& table : tables_of(comparison, for_terminal)) {
    out << fmt::format("\n{}\n", table.title);
    write_aligned(table, out);
  }
  out << fmt::format("\n{}\n", fmt::join(notes_on(comparison), "\n"));
}

void write_diff_markdown(const Comparison& comparison, std::ostream& out) {
  const auto print = [&](const Cells& cells) { out << fmt::format("| {} |\n", fmt::join(cells, " | ")); };
  out << fmt::format("**{}**: {}\n", verdict_name(comparison.verdict), reason(comparison, code_span));
  for (const Table& table : tables_of(comparison, code_span)) {
    const auto filled = [&](const std::string& filler, const std::string& last) {
      Cells cells(table.headings.size() - 1, filler);
      cells.push_back(last);
      return cells;
    };
    out << fmt::format("\n#### {}\n\n", table.title);
    print(table.headings);
    print(filled("--:", "---"));
    for (const Cells& cells : table.rows) print(cells);
    if (!table.rest.empty()) print(filled("", table.rest));
  }
  out << fmt::format("\n{}\n", fmt::join(notes_on(comparison), "\n"));
}

}  // namespace pystack
