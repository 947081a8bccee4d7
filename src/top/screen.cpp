#include "top/screen.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "base/source_text.h"
#include "base/text.h"
#include "formats/text/summary.h"

namespace pystack::top {
namespace {

constexpr std::size_t kUnbounded = 1 << 20;
constexpr std::size_t kLongestThreadName = 28;
constexpr std::size_t kShortestLocation = 12;

// SGR ("select graphic rendition") parameters of terminal escape sequences.
constexpr std::string_view kPlain;
constexpr std::string_view kBold = "1";
constexpr std::string_view kFaint = "2";
constexpr std::string_view kHeading = "7";
constexpr std::string_view kChosenHeading = "1;7;36";
constexpr std::string_view kChosen = "1;36";
constexpr std::string_view kHot = "1;31";
constexpr std::string_view kWarm = "33";

std::size_t width_of(std::string_view text) {
  return static_cast<std::size_t>(std::count_if(text.begin(), text.end(), [](char c) { return (c & 0xC0) != 0x80; }));
}

std::string_view without_first(std::string_view text, std::size_t characters) {
  for (; characters > 0 && !text.empty(); --characters) take_code_point(text);
  return text;
}

std::string start_of(std::string_view text, std::size_t width) {
  if (width_of(text) <= width) return std::string(text);
  return width == 0 ? "" : cut_to(text, width - 1);
}

// Shortens a path to its end, starting at a component boundary if possible.
std::string end_of(std::string_view text, std::size_t width) {
  if (width_of(text) <= width) return std::string(text);
  const std::string_view end = without_first(text, width_of(text) - width + 1);
  const std::size_t separator = end.find_first_of("/\\");
  return "…" + std::string(end.substr(separator == std::string_view::npos ? 0 : separator));
}

// All text passes through this class, so that none can send control sequences to the terminal.
class Line {
 public:
  explicit Line(Canvas canvas) : room_(canvas.columns), has_colour_(canvas.has_colour) {}

  Line& add(std::string_view text, std::string_view style = kPlain) {
    const std::string shown = start_of(printable(text), room_);
    room_ -= width_of(shown);
    text_ += has_colour_ && !style.empty() ? fmt::format("\x1b[{}m{}\x1b[m", style, shown) : shown;
    return *this;
  }

  Line& add(const Place& place, std::string_view style) {
    add(place.name, style);
    if (place.location.empty() || room_ < kShortestLocation) return *this;
    return add(" (" + end_of(printable(place.location), room_ - 3) + ")", kFaint);
  }

  Line& fill(std::string_view style) { return has_colour_ ? add(std::string(room_, ' '), style) : *this; }

  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  std::string text_;
  std::size_t room_;
  bool has_colour_;
};

std::string_view heat_of(double share) {
  return share >= 0.25 ? kHot : share >= 0.05 ? kWarm : share > 0 ? kPlain : kFaint;
}

std::string percent(double share) { return fmt::format("{:6.1f}%", 100 * share); }

std::string counted(std::size_t count, std::string_view one, std::string_view many) {
  return fmt::format("{} {}", with_commas(count), count == 1 ? one : many);
}

std::string status_line(const Scene& scene, Canvas canvas) {
  const Recording& recording = scene.recording;
  const Activity& activity = scene.activity;
  Line line(canvas);
  if (scene.is_paused) line.add("PAUSED  ", kHot);
  line.add(fmt::format("{:.1f} s of {} time  ", recording.seconds, mode_name(recording.mode)));
  line.add(hertz(scene.recent_rate) + " Hz", kBold).add(fmt::format(" of {}  ", hertz(recording.rate)));
  if (activity.processes == 0) return line.add("waiting for Python").text();
  if (activity.processes > 1) line.add(counted(activity.processes, "process", "processes") + "  ");
  line.add(counted(activity.threads.size(), "thread", "threads") + "  ");
  line.add(activity.has_gil ? "GIL held " : "no GIL, in Python ");
  line.add(fmt::format("{:.0f}%", 100 * activity.gil_share), kBold);
  const std::uint64_t lost = recording.lost + recording.lost_tasks;
  if (lost > 0) line.add("  " + counted(lost, "sample", "samples") + " lost", kWarm);
  return line.text();
}

// Adds the thread rows, with their heading and a blank line after them.
void add_threads(const Scene& scene, Canvas canvas, std::size_t most, std::vector<std::string>& lines) {
  const std::vector<ThreadRow>& all = scene.activity.threads;
  if (all.empty() || most == 0) return;
  // Those that are stuck may take more room, and leave one row for a thread that works.
  const auto must_be_shown = [](const ThreadRow& row) { return row.must_be_shown; };
  const auto stuck = static_cast<std::size_t>(std::count_if(all.begin(), all.end(), must_be_shown));
  most = std::max(most, std::min(stuck + 1, canvas.rows / 2));
  std::vector<ThreadRow> shown(all.begin(), all.begin() + static_cast<std::ptrdiff_t>(std::min(all.size(), most)));
  const auto is_chosen = [&](const ThreadRow& row) { return row.key == scene.choice.thread; };
  const auto chosen = std::find_if(all.begin(), all.end(), is_chosen);
  if (chosen != all.end() && std::none_of(shown.begin(), shown.end(), is_chosen)) shown.back() = *chosen;

  std::size_t width = width_of("thread");
  for (ThreadRow& row : shown) {
    row.name = start_of(printable(row.name), std::min(kLongestThreadName, canvas.columns / 4));
    width = std::max(width, width_of(row.name));
  }
  const auto id = [&](const auto& pid, const auto& tid) {
    return (scene.activity.processes > 1 ? fmt::format(" {:>8}", pid) : "") + fmt::format(" {:>8}  ", tid);
  };
  const auto padded = [&](const std::string& name) { return name + std::string(width + 2 - width_of(name), ' '); };
  const std::string hidden_stuck = stuck > shown.size() ? fmt::format(", {} of them stuck", stuck - shown.size()) : "";
  const std::string left_out = all.size() > shown.size()
                                   ? fmt::format("  ({} more{})", with_commas(all.size() - shown.size()), hidden_stuck)
                                   : "";
  const std::string heading = (scene.activity.has_gil ? "    GIL" : " Python") + id("pid", "tid") + padded("thread") +
                              "state       now in" + left_out;
  lines.push_back(Line(canvas).add(heading, kHeading).fill(kHeading).text());
  for (const ThreadRow& row : shown) {
    Line line(canvas);
    line.add(percent(row.gil_share), heat_of(row.gil_share));
    line.add(id(row.key.pid, row.key.tid) + padded(row.name), is_chosen(row) ? kChosen : kPlain);
    const bool is_stuck = row.stuck_for != Duration();
    const double seconds = std::chrono::duration<double>(row.stuck_for).count();
    const std::string state = is_stuck
                                  ? fmt::format("{} {:.{}f} s", state_name(row.state), seconds, seconds < 10 ? 1 : 0)
                                  : std::string(state_name(row.state));
    line.add(fmt::format("{:<11} ", state), is_stuck ? kWarm : row.state == State::Idle ? kFaint : kPlain);
    if (!row.request.empty()) line.add(start_of(row.request, canvas.columns / 4) + ": ", kBold);
    lines.push_back(line.add(row.innermost, kPlain).text());
  }
  lines.emplace_back();
}

std::string table_heading(const Scene& scene, Canvas canvas) {
  constexpr std::array<std::size_t, 4> kWidths{7, 8, 11, 13};
  const Choice& choice = scene.choice;
  Line line(canvas);
  for (std::size_t column = 0; column < kWidths.size(); ++column) {
    const bool is_order = column == static_cast<std::size_t>(choice.order);
    const std::string name = (is_order ? "*" : "") + std::string(kColumnNames.at(column));
    line.add(fmt::format("{:>{}}", name, kWidths.at(column)), is_order ? kChosenHeading : kHeading);
  }
  line.add(choice.by_line ? "  line" : "  function", kHeading);
  if (choice.thread) line.add(fmt::format(" in thread {}", choice.thread->tid), kChosenHeading);
  if (!choice.search.empty()) line.add(fmt::format(" with \"{}\"", choice.search), kChosenHeading);
  return line.fill(kHeading).text();
}

void add_table(const Scene& scene, Canvas canvas, std::size_t most, std::vector<std::string>& lines) {
  lines.push_back(table_heading(scene, canvas));
  const std::span rest = std::span(scene.rows).subspan(std::min(scene.first_row, scene.rows.size()));
  for (const Row& row : rest.first(std::min(rest.size(), most))) {
    const auto& [own, total, own_time, total_time] = row.values;
    Line line(canvas);
    line.add(percent(own), heat_of(own)).add(" " + percent(total), total > 0 ? kPlain : kFaint);
    line.add(fmt::format(" {:8.2f} s {:10.2f} s  ", own_time, total_time));
    lines.push_back(line.add(row.place, row.is_library ? kPlain : kBold).text());
  }
}

std::string footer(const Scene& scene, Canvas canvas) {
  Line line(canvas);
  if (scene.is_typing) return line.add("filter: ", kChosen).add(scene.choice.search).add("_").text();
  if (!scene.message.empty()) return line.add(scene.message, kBold).text();
  const std::array<std::pair<std::string_view, std::string_view>, 8> keys{{
      {"1-4", "sort"},
      {"l", scene.choice.by_line ? "functions" : "lines"},
      {"t", "thread"},
      {"/", "filter"},
      {"p", scene.is_paused ? "go on" : "pause"},
      {"r", "reset"},
      {"s", "save"},
      {"q", "quit"},
  }};
  for (const auto& [key, effect] : keys) line.add(key, kChosen).add(" ").add(effect).add(key == "q" ? "" : "  ");
  return line.text();
}

// The parts that fit into a third of the window, in the order of their importance.
void add_overview(const Scene& scene, Canvas canvas, std::vector<std::string>& lines) {
  const Overview& overview = scene.overview;
  const std::size_t end = lines.size() + (canvas.rows < 14 ? 0 : canvas.rows / 3);
  const auto add = [&](const Overview::Lines& part, bool has_heading) {
    if (part.empty() || lines.size() + part.size() >= end) return;
    for (const std::string& text : part) {
      Line line(canvas);
      lines.push_back(
          (has_heading && &text == part.data() ? line.add(text, kHeading).fill(kHeading) : line.add(text)).text());
    }
    lines.emplace_back();
  };
  Overview::Lines head(overview.causes.begin(), overview.causes.begin() + (overview.causes.empty() ? 0 : 1));
  for (const std::string& states : overview.states)
    head.push_back(states + (scene.hides_idle ? "; idle left out" : ""));
  add(head, false);
  for (const Overview::Lines& table : overview.tables) add(table, true);
  add(overview.users_lines, true);
}

std::vector<std::string> lines_above_table(const Scene& scene, Canvas canvas, std::size_t threads) {
  std::vector<std::string> lines{Line(canvas).add(scene.recording.subject, kBold).text(), status_line(scene, canvas),
                                 ""};
  add_overview(scene, canvas, lines);
  add_threads(scene, canvas, threads, lines);
  return lines;
}

// A small window has room for the table alone.
std::size_t room_for_threads(Canvas canvas) { return canvas.rows < 14 ? 0 : canvas.rows / 5; }

}  // namespace

std::size_t table_height(const Scene& scene, Canvas canvas) {
  const std::size_t taken = lines_above_table(scene, canvas, room_for_threads(canvas)).size() + 2;
  return canvas.rows - std::min(canvas.rows, taken);
}

std::vector<std::string> screen_lines(const Scene& scene, Canvas canvas) {
  std::vector<std::string> lines = lines_above_table(scene, canvas, room_for_threads(canvas));
  add_table(scene, canvas, table_height(scene, canvas), lines);
  lines.resize(std::max<std::size_t>(canvas.rows, 1) - 1);
  lines.push_back(footer(scene, canvas));
  return lines;
}

std::string plain_snapshot(const Scene& scene, std::size_t rows) {
  const Canvas canvas{kUnbounded, kUnbounded, false};
  std::vector<std::string> lines = lines_above_table(scene, canvas, rows);
  add_table(scene, canvas, rows, lines);
  return fmt::format("{}\n", fmt::join(lines, "\n"));
}

}  // namespace pystack::top
