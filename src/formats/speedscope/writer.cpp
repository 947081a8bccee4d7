#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "formats/recording_fields.h"
#include "formats/viewers/thread_history.h"
#include "formats/viewers/viewer_json.h"
#include "formats/viewers/viewers.h"

namespace pystack {
namespace {

constexpr double kRounding = 1e-6;  // In milliseconds.

void write_frames(const StackTable& stacks, JsonWriter& json) {
  json.key("frames").begin_array();
  for (FrameId id = 0; id < stacks.frame_count(); ++id) {
    const Frame& frame = stacks.frame(id);
    const Function& function = stacks.function(frame.function);
    const std::string& file = function.file.empty() ? function.module : function.file;
    json.begin_object();
    json.member("name", printable(function.name));
    if (!file.empty()) json.member("file", printable(file));
    if (frame.line > 0) json.member("line", frame.line);
    json.end_object();
  }
  json.end_array();
}

// speedscope ignores this key. With it, `report` knows how the profile was recorded.
void write_recording(const Recording& recording, JsonWriter& json) {
  json.key("pystack-sample").begin_object();
  json.member("seconds", fmt::format("{}", recording.seconds));
  for (const auto& [key, value] : recording_fields(recording)) json.member(printable(key), printable(value));
  json.end_object();
}

// A speedscope sample has a weight but no timestamp. So gaps in which the thread was not sampled are filled with an
// empty stack, which speedscope treats as idle.
void write_thread(const Profile& profile, const ThreadHistory& history, double origin, JsonWriter& json) {
  json.begin_object();
  json.member("type", "sampled");
  json.member("name", printable(thread_and_process_text(history.thread, name_of(history.thread))));
  json.member("unit", profile.recording.is_timed()       ? "milliseconds"
                      : profile.recording.is_of_memory() ? "bytes"
                                                         : "none");
  json.member("startValue", origin);
  json.key("samples").begin_array();
  std::vector<double> weights;
  std::vector<std::uint64_t> counts;
  std::vector<FrameId> frames;
  double written = origin;
  double seen = origin;
  for (const StackInterval& interval : history.intervals) {
    if (interval.start > std::max(seen, written) + kRounding) {
      json.empty_array();
      weights.push_back(interval.start - std::exchange(written, interval.start));
      counts.push_back(0);
    }
    seen = std::max(seen, interval.end);
    written += weights.emplace_back(interval.weight);
    counts.push_back(interval.samples);
    profile.stacks.frames_of(interval.stack, frames);
    json.array(frames);
  }
  json.end_array();
  json.key("weights").array(weights);
  json.member("endValue", written);
  // speedscope ignores this key too.
  if (profile.recording.is_timed() && !profile.recording.amounts) json.key("pystack-sample-counts").array(counts);
  json.end_object();
}

}  // namespace

void write_speedscope(const Profile& profile, std::ostream& out) {
  JsonWriter json(out);
  json.begin_object();
  json.member("$schema", "https://www.speedscope.app/file-format-schema.json");
  json.member("exporter", "pystack-sample");
  json.member("name", printable(title_of(profile)));
  write_recording(profile.recording, json);
  json.key("shared").begin_object();
  write_frames(profile.stacks, json);
  json.end_object();
  std::vector<ThreadHistory> histories = thread_histories(profile);
  double origin = histories.empty() ? 0 : std::numeric_limits<double>::max();
  for (const ThreadHistory& history : histories) origin = std::min(origin, history.intervals.front().start);
  if (histories.empty()) histories.emplace_back();
  json.key("profiles").array(histories, [&](const ThreadHistory& history) {
    write_thread(profile, history, origin, json);
  });
  json.end_object();
}

}  // namespace pystack
