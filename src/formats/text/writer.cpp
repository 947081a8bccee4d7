#include "formats/text/writer.h"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "base/text.h"
#include "formats/text/summary.h"
#include "profile/function_totals.h"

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
    for (const std::string& line : describe_losses(recording)) out_ << line << '\n';
  }

  void write_functions() {
    const std::vector<FunctionTotal> totals = function_totals(profile_);
    write_table(heading("own") + heading("total") + "function", totals.size(), [&](std::size_t row) {
      return cells(totals[row].own) + cells(totals[row].total) +
             printable(function_text(profile_.stacks.function(totals[row].function)));
    });
  }

  void write_lines() {
    std::vector<std::uint64_t> counts(profile_.stacks.frame_count());
    profile_.for_each([&](ThreadIndex /*thread*/, StackId stack, std::uint64_t count) {
      if (stack != kEmptyStack) counts[profile_.stacks.innermost(stack)] += count;
    });
    write_ranking("own", "line", counts, [&](FrameId frame) { return frame_text(profile_.stacks, frame); });
  }

  void write_threads() {
    std::vector<std::uint64_t> counts(profile_.threads.size());
    profile_.for_each([&](ThreadIndex thread, StackId /*stack*/, std::uint64_t count) { counts[thread] += count; });
    if (counts[kAnyThread] == profile_.sample_count()) return;
    write_ranking("total", "thread", counts, [&](ThreadIndex index) {
      const ProfiledThread& thread = profile_.threads[index];
      if (index == kAnyThread) return std::string("not known");
      return thread_text(thread) + (thread.pid == 0 ? "" : fmt::format(" of process {}", thread.pid));
    });
  }

 private:
  [[nodiscard]] std::string heading(const char* name) const {
    return fmt::format("{:>6} {}{:>9}  ", name, profile_.recording.is_known() ? "  seconds " : "", "samples");
  }

  [[nodiscard]] std::string cells(std::uint64_t count) const {
    const auto samples = static_cast<double>(count);
    const double seconds = samples * std::chrono::duration<double>(profile_.recording.interval()).count();
    return fmt::format("{:5.1f}% {}{:>9}  ", 100 * samples / static_cast<double>(profile_.sample_count()),
                       profile_.recording.is_known() ? fmt::format("{:9.3f} ", seconds) : "", with_commas(count));
  }

  template <class Row>
  void write_table(const std::string& headings, std::size_t rows, Row row) {
    if (rows > 0) out_ << '\n' << headings << '\n';
    for (std::size_t index = 0; index < std::min(rows, rows_); ++index) out_ << row(index) << '\n';
    if (rows > rows_) out_ << fmt::format("and {} more, which `-f text -o -` lists\n", with_commas(rows - rows_));
  }

  template <class Name>
  void write_ranking(const char* measure, const char* subject, const std::vector<std::uint64_t>& counts, Name name) {
    std::vector<std::uint32_t> order(counts.size());
    std::iota(order.begin(), order.end(), 0);
    std::erase_if(order, [&](std::uint32_t index) { return counts[index] == 0; });
    std::stable_sort(order.begin(), order.end(),
                     [&](std::uint32_t a, std::uint32_t b) { return counts[a] > counts[b]; });
    write_table(heading(measure) + subject, order.size(),
                [&](std::size_t row) { return cells(counts[order[row]]) + printable(name(order[row])); });
  }

  const Profile& profile_;
  std::size_t rows_;
  std::ostream& out_;
};

}  // namespace

void write_tables(const Profile& profile, std::size_t rows, std::ostream& out) {
  Tables tables(profile, rows, out);
  tables.write_head();
  tables.write_functions();
  tables.write_threads();
}

void write_text(const Profile& profile, std::ostream& out) {
  write_tables(profile, SIZE_MAX, out);
  Tables(profile, SIZE_MAX, out).write_lines();
}

}  // namespace pystack
