#include "formats/text/overview.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "formats/text/causes.h"
#include "libraries/request_functions.h"
#include "profile/breakdown.h"

namespace pystack {
namespace {

using Lines = Overview::Lines;
using Time = TimedCall::Time;

constexpr int kTicksToBeTimed = 2;
constexpr int kSlowFactor = 5;

double percent(Weight part, Weight whole) { return whole > 0 ? 100 * part / whole : 0; }

std::string length_text(Time length) {
  const double milliseconds = std::chrono::duration<double, std::milli>(length).count();
  if (milliseconds >= 999.5) return fmt::format("{:.{}f} s", milliseconds / 1000, milliseconds < 1e5 ? 2 : 0);
  return milliseconds < 10 ? fmt::format("{:.2g} ms", milliseconds) : fmt::format("{:.0f} ms", milliseconds);
}

// The entries of a map whose values are `StateWeights`, heaviest first.
template <class Map>
std::vector<const typename Map::value_type*> by_weight(const Map& weights) {
  std::vector<const typename Map::value_type*> entries;
  entries.reserve(weights.size());
  for (const auto& entry : weights) entries.push_back(&entry);
  std::stable_sort(entries.begin(), entries.end(), [](auto* a, auto* b) { return a->second.total > b->second.total; });
  return entries;
}

class Writer {
 public:
  Writer(const Profile& profile, std::size_t rows, Overview& overview)
      : profile_(profile), recording_(profile.recording), rows_(rows), overview_(overview) {}

  void write(const std::vector<std::string>& group_keys) {
    if (has_states_) overview_.states = {"Time by state: " + shares_of_states()};
    for (const std::string_view key : kRequestTags) write_requests(std::string(key));
    write_focus_calls();
    for (const std::string& key : group_keys) {
      const bool is_shown = key == kStateTag || std::count(kRequestTags.begin(), kRequestTags.end(), key) > 0;
      if (!is_shown) write_group(key);
    }
    overview_.causes = describe_causes(recording_, breakdown_);
    if (!recording_.is_of_memory()) write_notes();
    write_users_lines();
  }

 private:
  [[nodiscard]] std::string shares_of_states() const {
    std::vector<std::string> parts;
    for (const State state : whole_.ranked()) {
      const double share = percent(whole_.of(state), whole_.total);
      if (share >= 0.05) parts.push_back(fmt::format("{} {:.1f}%", state_name(state), share));
    }
    return fmt::format("{}", fmt::join(parts, ", "));
  }

  [[nodiscard]] std::string share_heading() const {
    return has_states_ ? " share  mostly          " : recording_.is_of_memory() ? " share         kept  " : " share  ";
  }

  [[nodiscard]] std::string share_cells(const StateWeights& weights) const {
    std::string text = fmt::format("{:5.1f}%  ", percent(weights.total, whole_.total));
    if (recording_.is_of_memory()) return text + fmt::format("{:>11}  ", size_text(weights.total));
    if (!has_states_) return text;
    const State first = weights.ranked().at(0);
    return text + fmt::format("{:<16}",
                              fmt::format("{} {:.0f}%", state_name(first), percent(weights.of(first), weights.total)));
  }

  static std::string call_heading() { return "     seen    median       p99    longest  "; }

  std::string call_cells(const CallStatistics& calls) {
    const Time briefest = kTicksToBeTimed * recording_.interval();
    const auto text_of = [&](std::optional<Time> length) {
      return !length ? "-" : *length < briefest ? '<' + length_text(briefest) : length_text(*length);
    };
    if (calls.median) {
      has_brief_calls_ = has_brief_calls_ || calls.shortest < briefest;
      const Time usual = std::max(*calls.median, briefest);
      const bool is_widest = !slow_from_ || calls.longest > slowest_;
      if (calls.longest >= kSlowFactor * usual && is_widest) {
        slowest_ = calls.longest;
        slow_from_ = rounded_length((*calls.p99 >= kSlowFactor * usual ? *calls.p99 : calls.longest) * 3 / 4);
      }
    }
    const std::string longest = calls.is_longest_cut ? '>' + length_text(calls.longest) : text_of(calls.longest);
    return fmt::format("{:>9} {:>9} {:>9} {:>10}  ", with_commas(calls.count), text_of(calls.median),
                       text_of(calls.p99), longest);
  }

  template <class Entries, class Row>
  [[nodiscard]] Lines table(std::string heading, const Entries& entries, Row row) const {
    if (entries.empty()) return {};
    Lines lines{std::move(heading)};
    for (std::size_t index = 0; index < std::min(rows_, entries.size()); ++index) lines.push_back(row(*entries[index]));
    if (entries.size() > rows_) lines.front() += fmt::format(" ({} more)", with_commas(entries.size() - rows_));
    return lines;
  }

  void write_requests(const std::string& key) {
    std::map<std::string, StateWeights> weights = breakdown_.by_tag(key);
    weights.erase("");
    if (weights.empty() || recording_.labels.contains(key)) return;
    const std::map<std::string, CallStatistics> calls = breakdown_.calls(key);
    const std::string heading = share_heading() + (calls.empty() ? "" : call_heading()) + key;
    overview_.tables.push_back(table(heading, by_weight(weights), [&](const auto& entry) {
      const auto timed = calls.find(entry.first);
      const bool are_parts = timed != calls.end() && timed->second.are_parts;
      has_untimed_ = has_untimed_ || timed == calls.end() || are_parts;
      has_parts_ = has_parts_ || are_parts;
      const std::string cells = timed != calls.end() ? call_cells(timed->second)
                                                     : std::string(calls.empty() ? 0 : call_heading().size(), ' ');
      return share_cells(entry.second) + cells + printable(entry.first) + (are_parts ? " *" : "");
    }));
  }

  void write_focus_calls() {
    const std::map<std::string, CallStatistics> calls = breakdown_.calls(kFunctionTag);
    std::vector<const std::pair<const std::string, CallStatistics>*> entries;
    entries.reserve(calls.size());
    for (const auto& entry : calls) entries.push_back(&entry);
    std::stable_sort(entries.begin(), entries.end(),
                     [](auto* a, auto* b) { return a->second.longest > b->second.longest; });
    if (entries.empty()) return;
    overview_.notes.emplace_back("Calls that follow each other at once and look alike in memory count as one.");
    overview_.tables.push_back(table(call_heading() + "function", entries, [&](const auto& entry) {
      return call_cells(entry.second) + printable(entry.first);
    }));
  }

  void write_group(const std::string& key) {
    const std::map<std::string, StateWeights> weights = breakdown_.by_tag(key);
    if (weights.empty()) return;
    overview_.tables.push_back(table(share_heading() + printable(key), by_weight(weights), [&](const auto& entry) {
      return share_cells(entry.second) + (entry.first.empty() ? "(not set)" : printable(entry.first));
    }));
  }

  [[nodiscard]] bool waits_for_pool() const {
    for (FunctionId id = 0; id < profile_.stacks.function_count(); ++id) {
      if (awaits_pool_job(profile_.stacks.function(id).file, profile_.stacks.function(id).bare_name())) return true;
    }
    return false;
  }

  void write_notes() {
    if (slow_from_) {
      overview_.notes.push_back(
          fmt::format("Some calls take far longer than the median. `--slower-than {}` shows what those did.",
                      length_tag_value(*slow_from_)));
    }
    if (has_brief_calls_) {
      overview_.notes.push_back(
          fmt::format("Calls under {} are too brief to time at this rate. Those under {} are often missed, so a true "
                      "median or p99 may be lower.",
                      length_text(kTicksToBeTimed * recording_.interval()), length_text(recording_.interval())));
    }
    if (has_parts_)
      overview_.notes.emplace_back("* These are the times of its jobs in a pool's thread, and not of whole requests.");
    if (has_untimed_ && !recording_.of_tasks && (has_parts_ || recording_.filtered_out == 0)) {
      overview_.notes.emplace_back(
          "An asynchronous request counts here only while it runs. --tasks times it, with its waits.");
    }
    if (recording_.of_tasks && waits_for_pool()) {
      overview_.notes.emplace_back(
          "Tasks wait for jobs in a pool's thread. A recording without --tasks shows what those do.");
    }
  }

  void write_users_lines() {
    std::map<FrameId, StateWeights> weights = breakdown_.by_users_line();
    std::erase_if(weights, [&](const auto& entry) { return percent(entry.second.total, whole_.total) < 0.05; });
    const char* subject = recording_.is_of_holders ? "your line that held the GIL or a lock"
                                                   : "your line, with the libraries that it calls";
    overview_.users_lines = table(share_heading() + subject, by_weight(weights), [&](const auto& entry) {
      return share_cells(entry.second) + printable(frame_text(profile_.stacks, entry.first));
    });
  }

  const Profile& profile_;
  const Recording& recording_;
  std::size_t rows_;
  Overview& overview_;
  Breakdown breakdown_{profile_};
  const StateWeights& whole_ = breakdown_.whole();
  bool has_states_ = recording_.has_states && whole_.of(State::Unknown) < whole_.total;

  std::optional<Time> slow_from_;
  Time slowest_{};
  bool has_brief_calls_ = false;
  bool has_untimed_ = false;
  bool has_parts_ = false;
};

}  // namespace

Overview::Overview(const Profile& profile, std::size_t rows, const std::vector<std::string>& group_keys) {
  if (profile.total().weight > 0) Writer(profile, rows, *this).write(group_keys);
}

std::string Overview::text() const {
  std::string text;
  const auto add = [&](const Lines& lines) {
    if (!lines.empty()) text += fmt::format("{}\n\n", fmt::join(lines, "\n"));
  };
  Lines head = causes;
  head.insert(head.end(), states.begin(), states.end());
  add(head);
  for (const Lines& table : tables) add(table);
  add(notes);
  add(users_lines);
  return text;
}

std::string describe_idle(const Recording& recording, const Recording& other) {
  const std::uint64_t count = recording.idle_left_out + other.idle_left_out;
  if (count == 0) return {};
  return fmt::format("The shares leave out {} idle samples, which wait for work. --idle includes them.",
                     with_commas(count));
}

}  // namespace pystack
