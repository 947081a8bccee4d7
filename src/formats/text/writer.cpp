#include "formats/text/writer.h"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <numeric>

#include "base/text.h"
#include "formats/text/overview.h"
#include "formats/text/summary.h"
#include "profile/function_totals.h"
#include "profile/states.h"
#include "profile/threads.h"

namespace pystack {
namespace {

class Tables {
 public:
  Tables(const Profile& profile, std::size_t rows, std::ostream& out) : profile_(profile), rows_(rows), out_(out) {}

  void write_head() {
    const Recording& recording = profile_.recording;
    if (!recording.subject.empty()) out_ << "Profile of " << printable(recording.subject) << '\n';
    if (recording.start != decltype(recording.start)()) {
      const auto seconds = std::chrono::floor<std::chrono::seconds>(recording.start).time_since_epoch().count();
      out_ << fmt::format("Started at {:%Y-%m-%d %H:%M:%S} UTC\n", fmt::gmtime(static_cast<std::time_t>(seconds)));
    }
    for (const auto& [key, value] : recording.labels)
      out_ << "Label " << printable(key) << '=' << printable(value) << '\n';
    out_ << describe_recording(profile_) << '\n';
    if (const std::string growth = describe_growth(recording); !growth.empty()) out_ << growth << '\n';
    for (const std::string& line : describe_losses(recording)) out_ << line << '\n';
  }

  void write_overview(const std::vector<std::string>& group_keys) {
    if (const std::string idle = describe_idle(profile_.recording); !idle.empty()) out_ << idle << '\n';
    std::string text = Overview(profile_, rows_, group_keys).text();
    if (text.empty()) return;
    text.pop_back();
    out_ << '\n' << text;
  }

  void write_functions() {
    const std::vector<FunctionTotal> totals = function_totals(profile_);
    write_table(heading("own") + heading("total") + "function", totals.size(), [&](std::size_t row) {
      return cells(totals[row].own) + cells(totals[row].total) +
             printable(function_text(profile_.stacks.function(totals[row].function)));
    });
  }

  void write_lines() {
    std::vector<Tally> tallies(profile_.stacks.frame_count());
    profile_.for_each([&](SampleKey key, Tally tally) {
      if (key.stack != kEmptyStack) tallies[profile_.stacks.innermost(key.stack)] += tally;
    });
    write_ranking("own", "line", tallies, [&](FrameId frame) { return frame_text(profile_.stacks, frame); });
  }

  void write_threads() {
    const ThreadList list(profile_);
    if (std::none_of(list.threads.begin(), list.threads.end(), std::mem_fn(&ProfiledThread::is_known))) return;
    std::vector<Tally> tallies(list.threads.size());
    profile_.for_each([&](SampleKey key, Tally tally) { tallies[list.index_of[key.tags]] += tally; });
    write_ranking("total", "thread", tallies, [&](std::uint32_t index) {
      const ProfiledThread& thread = list.threads[index];
      return thread_and_process_text(thread, thread.pid == 0 ? "not known" : "other threads");
    });
  }

 private:
  [[nodiscard]] std::string heading(const char* name) const {
    return fmt::format("{:>6} {}{:>9}  ", name, profile_.recording.is_timed() ? "  seconds " : "",
                       profile_.recording.is_of_memory() ? "MiB"
                       : profile_.recording.amounts      ? "weight"
                                                         : "samples");
  }

  [[nodiscard]] std::string cells(const Tally& tally) const {
    const Recording& recording = profile_.recording;
    const Weight whole = profile_.total().weight;
    return fmt::format("{:5.1f}% {}{:>9}  ", whole > 0 ? 100 * tally.weight / whole : 0,
                       recording.is_timed() ? fmt::format("{:9.3f} ", tally.weight / 1e9) : "",
                       recording.is_of_memory() ? fmt::format("{:.2f}", tally.weight / (1 << 20))
                                                : with_commas(recording.count_of(tally)));
  }

  template <class Row>
  void write_table(const std::string& headings, std::size_t rows, Row row) {
    if (rows > 0) out_ << '\n' << headings << '\n';
    for (std::size_t index = 0; index < std::min(rows, rows_); ++index) out_ << row(index) << '\n';
    if (rows > rows_) out_ << fmt::format("and {} more, which `-f text -o -` lists\n", with_commas(rows - rows_));
  }

  template <class Name>
  void write_ranking(const char* measure, const char* subject, const std::vector<Tally>& tallies, Name name) {
    std::vector<std::uint32_t> order(tallies.size());
    std::iota(order.begin(), order.end(), 0);
    std::erase_if(order, [&](std::uint32_t index) { return tallies[index].empty(); });
    std::stable_sort(order.begin(), order.end(),
                     [&](std::uint32_t a, std::uint32_t b) { return tallies[a].weight > tallies[b].weight; });
    write_table(heading(measure) + subject, order.size(),
                [&](std::size_t row) { return cells(tallies[order[row]]) + printable(name(order[row])); });
  }

  const Profile& profile_;
  std::size_t rows_;
  std::ostream& out_;
};

}  // namespace

void write_tables(Profile profile, std::size_t rows, const std::vector<std::string>& group_keys, std::ostream& out) {
  Tables tables(profile, rows, out);
  tables.write_head();
  profile = without_idle(std::move(profile));
  tables.write_overview(group_keys);
  tables.write_functions();
  tables.write_threads();
}

void write_text(const Profile& profile, std::ostream& out) {
  Tables tables(profile, SIZE_MAX, out);
  tables.write_head();
  if (profile.recording.has_states || profile.recording.is_of_memory()) tables.write_overview({});
  tables.write_functions();
  tables.write_threads();
  tables.write_lines();
}

}  // namespace pystack
