#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "formats/recording_fields.h"
#include "formats/viewers/stretches.h"
#include "formats/viewers/viewer_json.h"
#include "formats/viewers/viewers.h"

namespace pystack {
namespace {

constexpr double kRounding = 1e-6;  // In milliseconds.

void write_frames(const StackTable& stacks, std::ostream& out) {
  Commas comma;
  for (FrameId id = 0; id < stacks.frame_count(); ++id) {
    const Frame& frame = stacks.frame(id);
    const Function& function = stacks.function(frame.function);
    const std::string& file = function.file.empty() ? function.module : function.file;
    out << comma() << R"({"name":)" << json_name(function.name);
    if (!file.empty()) out << R"(,"file":)" << json_name(file);
    if (frame.line > 0) out << R"(,"line":)" << frame.line;
    out << '}';
  }
}

// speedscope ignores this key. With it, `report` knows how the profile was recorded.
void write_recording(const Recording& recording, std::ostream& out) {
  out << fmt::format(R"(,"pystack-sample":{{"seconds":"{}")", recording.seconds);
  for (const auto& [key, value] : recording_fields(recording)) out << ',' << json_name(key) << ':' << json_name(value);
  out << '}';
}

// A sample has a weight and no time. So where a thread was not sampled it gets an empty stack, which counts as idle.
void write_thread(const Profile& profile, const ThreadHistory& history, double origin, std::ostream& out) {
  out << fmt::format(R"({{"type":"sampled","name":{},"unit":"{}","startValue":{},"samples":[)",
                     json_name(thread_and_process_text(history.thread, name_of(history.thread))),
                     profile.recording.is_timed() ? "milliseconds" : "none", origin);
  std::vector<double> weights;
  std::vector<std::uint64_t> counts;
  std::vector<FrameId> frames;
  std::string row;
  double written = origin;
  double seen = origin;
  Commas comma;
  for (const Stretch& stretch : history.stretches) {
    if (stretch.start > std::max(seen, written) + kRounding) {
      out << comma() << "[]";
      weights.push_back(stretch.start - std::exchange(written, stretch.start));
      counts.push_back(0);
    }
    seen = std::max(seen, stretch.end);
    written += weights.emplace_back(stretch.weight);
    counts.push_back(stretch.samples);
    profile.stacks.frames_of(stretch.stack, frames);
    row.assign(comma()) += '[';
    for (const FrameId frame : frames) {
      const fmt::format_int digits(frame);
      row.append(digits.data(), digits.size()) += ',';
    }
    if (!frames.empty()) row.pop_back();
    out << (row += ']');
  }
  out << fmt::format(R"(],"weights":[{}],"endValue":{})", fmt::join(weights, ","), written);
  // speedscope ignores this key too.
  if (profile.recording.is_timed() && !profile.recording.amounts) {
    out << fmt::format(R"(,"pystack-sample-counts":[{}])", fmt::join(counts, ","));
  }
  out << '}';
}

}  // namespace

void write_speedscope(const Profile& profile, std::ostream& out) {
  out << R"({"$schema":"https://www.speedscope.app/file-format-schema.json","exporter":"pystack-sample","name":)"
      << json_name(title_of(profile));
  write_recording(profile.recording, out);
  out << R"(,"shared":{"frames":[)";
  write_frames(profile.stacks, out);
  out << R"(]},"profiles":[)";
  std::vector<ThreadHistory> histories = thread_histories(profile);
  double origin = histories.empty() ? 0 : std::numeric_limits<double>::max();
  for (const ThreadHistory& history : histories) origin = std::min(origin, history.stretches.front().start);
  if (histories.empty()) histories.emplace_back();
  Commas comma;
  for (const ThreadHistory& history : histories) write_thread(profile, history, origin, out << comma());
  out << "]}\n";
}

}  // namespace pystack
