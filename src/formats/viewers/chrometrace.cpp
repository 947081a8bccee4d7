#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <queue>
#include <set>

#include "formats/flame_colors.h"
#include "formats/viewers/thread_history.h"
#include "formats/viewers/viewer_json.h"
#include "formats/viewers/viewers.h"

namespace pystack {
namespace {

constexpr double kRounding = 1e-6;  // In milliseconds.

// Intervals in time order that do not overlap.
using Lane = std::vector<StackInterval>;

// Intervals with the same start and end each get their share of that time. Tasks run concurrently, so they overflow
// into extra lanes.
//
// Without holes, time that no tick covers is that of the missed ticks in a version 1 profile. Calls last through it.
std::vector<Lane> lay_out(const std::vector<StackInterval>& intervals, bool has_holes) {
  using Ending = std::pair<double, std::size_t>;
  std::vector<Lane> lanes;
  std::priority_queue<Ending, std::vector<Ending>, std::greater<>> busy;
  std::set<std::size_t> free;
  const StackInterval* last = nullptr;
  std::size_t lane = 0;
  double used = 0;  // How much of the covered time of `last` is assigned.
  for (const StackInterval& interval : intervals) {
    const double length = std::min({interval.weight, interval.covered, interval.end - interval.start + kRounding});
    if (last == nullptr || last->start != interval.start || last->end != interval.end ||
        used + length > interval.covered + kRounding) {
      for (; !busy.empty() && busy.top().first <= interval.start; busy.pop()) free.insert(busy.top().second);
      lane = free.empty() ? lanes.size() : free.extract(free.begin()).value();
      if (lane == lanes.size()) lanes.emplace_back();
      busy.emplace(interval.end, lane);
      used = 0;
    }
    const bool stretches = !has_holes && interval.covered > 0;
    const auto time_at = [&](double offset) {
      if (stretches) offset *= std::max((interval.end - interval.start) / interval.covered, 1.0);
      return interval.start + offset > interval.end - kRounding ? interval.end : interval.start + offset;
    };
    lanes[lane].push_back(
        {interval.stack, time_at(used), time_at(used + length), length, length, interval.samples, interval.state});
    used += length;
    last = &interval;
  }
  return lanes;
}

class Writer {
 public:
  Writer(const Profile& profile, std::ostream& out) : profile_(profile), json_(out) {
    for (FunctionId id = 0; id < profile.stacks.function_count(); ++id) {
      const Function& function = profile.stacks.function(id);
      const std::string& file = function.file.empty() ? function.module : function.file;
      scratch_.member("name", printable(function.name));
      scratch_.member("cat", origin_name(origin_of(function)));
      names_.push_back(scratch_.take_members());
      if (!file.empty()) {
        scratch_.key("args").begin_object();
        scratch_.member("file", printable(file));
        if (function.first_line > 0) scratch_.member("line", function.first_line);
        scratch_.end_object();
      }
      places_.push_back(scratch_.take_members());
    }
  }

  void write() {
    json_.begin_object();
    json_.member("displayTimeUnit", "ms");
    json_.key("otherData").begin_object();
    json_.member("exporter", "pystack-sample");
    json_.member("subject", printable(title_of(profile_)));
    json_.member("sample_milliseconds", sample_milliseconds(profile_.recording));
    if (profile_.recording.is_of_memory()) json_.member("bytes_per_millisecond", 1);
    json_.member("has_real_times", !profile_.timeline.empty());
    json_.end_object();
    json_.key("traceEvents").begin_array();
    ViewerIds ids;
    std::set<Pid> named;
    for (const ThreadHistory& history : thread_histories(profile_)) {
      const ProfiledThread& thread = history.thread;
      const std::string name = name_of(thread);
      std::size_t number = 0;
      for (const Lane& lane : lay_out(history.intervals, profile_.recording.holes > 0)) {
        scratch_.member("pid", std::clamp<Pid>(thread.pid, 1, INT32_MAX));
        scratch_.member("tid", ids.unique(number++ == 0 ? thread.tid : 0));
        owner_ = scratch_.take_members();
        if (named.insert(thread.pid).second) write_name("process_name", "Python");
        write_name("thread_name", number == 1 ? name : fmt::format("{}, lane {}", name, number));
        write_lane(lane);
        write_states(lane);
        if (number > 1) continue;
        for (const Marker& marker : history.markers) write_stretch(marker, ++last_id_);
      }
    }
    if (!profile_.timeline.empty()) write_counters();
    json_.end_array();
    json_.end_object();
  }

 private:
  struct Call {
    FunctionId function;
    std::uint64_t samples_before;
  };

  void write_name(const char* kind, const std::string& name) {
    json_.begin_object_on_new_line();
    json_.member("ph", "M");
    json_.member("name", kind);
    json_.member("cat", "__metadata");
    json_.member("ts", 0);
    json_.members(owner_);
    json_.key("args").begin_object();
    json_.member("name", printable(name));
    json_.end_object();
    json_.end_object();
  }

  void write_counters() {
    for (const auto& [pid, points] : profile_.recording.resident) {
      for (const auto& [time, bytes] : points) {
        json_.begin_object_on_new_line();
        json_.member("ph", "C");
        json_.member("name", "Resident memory");
        json_.member("cat", "memory");
        json_.member("pid", std::clamp<Pid>(pid, 1, INT32_MAX));
        json_.member("tid", 0);
        json_.member("ts", std::chrono::microseconds(time).count());
        json_.key("args").begin_object();
        json_.member("bytes", bytes);
        json_.end_object();
        json_.end_object();
      }
    }
  }

  void set_time(double milliseconds) {
    scratch_.members(owner_);
    scratch_.member("ts", std::round(milliseconds * 1e6) / 1e3);
    owner_and_time_ = scratch_.take_members();
  }

  void begin_event(std::string_view phase, FunctionId function) {
    json_.begin_object_on_new_line();
    json_.member("ph", phase);
    json_.members(owner_and_time_);
    json_.members(names_[function]);
  }

  void begin_call(FunctionId function) {
    calls_.push_back({function, samples_});
    begin_event("B", function);
    json_.members(places_[function]);
    json_.end_object();
  }

  void end_calls(std::size_t kept) {
    for (; calls_.size() > kept; calls_.pop_back()) {
      begin_event("E", calls_.back().function);
      json_.key("args").begin_object();
      json_.member("samples", samples_ - calls_.back().samples_before);
      json_.end_object();
      json_.end_object();
    }
  }

  // As an asynchronous event, which need not nest with the calls. Those with the same id share a track.
  void write_stretch(const Marker& marker, std::uint64_t id) {
    for (const auto& [phase, time] : {std::pair("b", marker.start), std::pair("e", marker.end)}) {
      set_time(time);
      json_.begin_object_on_new_line();
      json_.member("ph", phase);
      json_.members(owner_and_time_);
      json_.member("name", printable(marker.name));
      json_.member("cat", printable(marker.kind));
      json_.member("id", id);
      json_.end_object();
    }
  }

  void write_states(const Lane& lane) {
    const std::uint64_t id = ++last_id_;
    for (auto first = lane.begin(), last = first; first != lane.end(); first = ++last) {
      while (last + 1 != lane.end() && last[1].state == first->state && last[1].start <= last->end) ++last;
      const std::string_view name = state_name(first->state);
      if (first->state != State::Unknown) write_stretch({name, name, first->start, last->end}, id);
    }
  }

  // A call event lasts as long as the same function stays at that depth, even if its line changes.
  void write_lane(const Lane& lane) {
    const StackTable& stacks = profile_.stacks;
    std::vector<FrameId> frames;
    double now = -1;
    for (const StackInterval& interval : lane) {
      if (interval.start > now) {
        end_calls(0);
        set_time(interval.start);
      }
      stacks.frames_of(interval.stack, frames);
      std::size_t depth = 0;
      while (depth < std::min(frames.size(), calls_.size()) &&
             stacks.frame(frames[depth]).function == calls_[depth].function) {
        ++depth;
      }
      end_calls(depth);
      for (; depth < frames.size(); ++depth) begin_call(stacks.frame(frames[depth]).function);
      samples_ += interval.samples;
      now = interval.end;
      set_time(now);
    }
    end_calls(0);
  }

  const Profile& profile_;
  JsonWriter json_;
  // Members that many events repeat are encoded once, with `scratch_`.
  JsonWriter scratch_;
  std::vector<JsonMembers> names_;   // Indexed by FunctionId.
  std::vector<JsonMembers> places_;  // Indexed by FunctionId.
  JsonMembers owner_;                // The `pid` and `tid` of the present lane.
  JsonMembers owner_and_time_;
  std::vector<Call> calls_;
  std::uint64_t samples_ = 0;
  std::uint64_t last_id_ = 0;
};

}  // namespace

void write_chrometrace(const Profile& profile, std::ostream& out) { Writer(profile, out).write(); }

}  // namespace pystack
