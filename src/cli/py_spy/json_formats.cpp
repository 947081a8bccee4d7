#include "cli/py_spy/json_formats.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/json_writer.h"
#include "base/text.h"
#include "formats/viewers/thread_history.h"

namespace pystack::cli::py_spy {
namespace {

constexpr double kRounding = 1e-3;  // In milliseconds.

void write_line(const StackTable& stacks, FrameId id, JsonWriter& json) {
  const Frame& frame = stacks.frame(id);
  const bool lacks_line = frame.line == kNoLine && stacks.function(frame.function).kind == FrameKind::Python;
  json.member("line", lacks_line ? std::nullopt : std::optional(std::max(frame.line, 0)));
}

void write_thread(const Profile& profile, const ThreadHistory& history, bool names_process, JsonWriter& json) {
  const ProfiledThread& thread = history.thread;
  json.begin_object();
  json.member("type", "sampled");
  json.member("name", fmt::format("{}Thread {} \"{}\"", names_process ? fmt::format("Process {} ", thread.pid) : "",
                                  thread.tid, printable(thread.name)));
  json.member("unit", "seconds");
  json.member("startValue", 0.0);
  double end = 0;
  json.key("samples").array(history.intervals, [&](const StackInterval& interval) {
    const std::vector<FrameId> frames = profile.stacks.frames_of(interval.stack);
    for (std::uint64_t count = 0; count < interval.samples; ++count) json.array(frames);
    end += interval.weight / 1e3;
  });
  json.key("weights").array(history.intervals, [&](const StackInterval& interval) {
    for (std::uint64_t count = 0; count < interval.samples; ++count)
      json.value(std::round(interval.weight * 1e3 / static_cast<double>(interval.samples)) / 1e6);
  });
  json.member("endValue", end);
  json.end_object();
}

void write_events(const StackTable& stacks, const ThreadHistory& history, JsonWriter& json) {
  std::vector<FrameId> open;
  double now = 0;
  const auto write_event = [&](const char* phase) {
    const Function& function = stacks.function(stacks.frame(open.back()).function);
    json.begin_object();
    json.key("args").begin_object();
    json.member("filename", printable(place_of(function)));
    write_line(stacks, open.back(), json);
    json.end_object();
    json.member("cat", "py-spy");
    json.member("name", printable(function.name));
    json.member("ph", phase);
    json.member("pid", history.thread.pid);
    json.member("tid", history.thread.tid);
    json.member("ts", rounded(now * 1e3));
    json.end_object();
  };
  const auto change_to = [&](const std::vector<FrameId>& frames) {
    const auto kept = std::mismatch(open.begin(), open.end(), frames.begin(), frames.end()).first - open.begin();
    for (; std::ssize(open) > kept; open.pop_back()) write_event("E");
    while (open.size() < frames.size()) {
      open.push_back(frames[open.size()]);
      write_event("B");
    }
  };
  for (const StackInterval& interval : history.intervals) {
    if (interval.start > now + kRounding) change_to({});
    now = std::max(now, interval.start);
    change_to(stacks.frames_of(interval.stack));
    now += interval.weight;
  }
  change_to({});
}

}  // namespace

void write_speedscope(const Profile& profile, std::ostream& out) {
  const StackTable& stacks = profile.stacks;
  JsonWriter json(out);
  json.begin_object();
  json.member("$schema", "https://www.speedscope.app/file-format-schema.json");
  json.key("profiles").array(thread_histories(profile), [&](const ThreadHistory& history) {
    write_thread(profile, history, profile.recording.processes > 1, json);
  });
  json.key("shared").begin_object();
  json.key("frames").begin_array();
  for (FrameId id = 0; id < stacks.frame_count(); ++id) {
    const Function& function = stacks.function(stacks.frame(id).function);
    json.begin_object();
    json.member("name", printable(function.name));
    json.member("file", printable(place_of(function)));
    write_line(stacks, id, json);
    json.member("col", nullptr);
    json.end_object();
  }
  json.end_array();
  json.end_object();
  json.member("activeProfileIndex", nullptr);
  json.member("exporter", "py-spy@0.4.2 (pystack-sample)");
  json.member("name", "py-spy profile");
  json.end_object();
}

void write_chrometrace(const Profile& profile, std::ostream& out) {
  JsonWriter json(out);
  json.array(thread_histories(profile),
             [&](const ThreadHistory& history) { write_events(profile.stacks, history, json); });
}

}  // namespace pystack::cli::py_spy
