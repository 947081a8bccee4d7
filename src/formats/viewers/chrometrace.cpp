#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <queue>
#include <set>

#include "formats/flame_colors.h"
#include "formats/viewers/stretches.h"
#include "formats/viewers/viewer_json.h"
#include "formats/viewers/viewers.h"

namespace pystack {
namespace {

constexpr double kRounding = 1e-6;  // In milliseconds.

// Stretches that follow one another.
using Lane = std::vector<Stretch>;

// Those that share their time get each its part of it. Tasks, which run side by side, spill over into further lanes.
std::vector<Lane> lay_out(const std::vector<Stretch>& stretches) {
  using Ending = std::pair<double, std::size_t>;
  std::vector<Lane> lanes;
  std::priority_queue<Ending, std::vector<Ending>, std::greater<>> busy;
  std::set<std::size_t> free;
  const Stretch* last = nullptr;
  std::size_t lane = 0;
  double used = 0;  // Of the covered time of `last`.
  for (const Stretch& stretch : stretches) {
    const double length = std::min({stretch.weight, stretch.covered, stretch.end - stretch.start + kRounding});
    if (last == nullptr || last->start != stretch.start || last->end != stretch.end ||
        used + length > stretch.covered + kRounding) {
      for (; !busy.empty() && busy.top().first <= stretch.start; busy.pop()) free.insert(busy.top().second);
      lane = free.empty() ? lanes.size() : free.extract(free.begin()).value();
      if (lane == lanes.size()) lanes.emplace_back();
      busy.emplace(stretch.end, lane);
      used = 0;
    }
    const auto time_at = [&](double offset) {
      return stretch.start + offset > stretch.end - kRounding ? stretch.end : stretch.start + offset;
    };
    lanes[lane].push_back({stretch.stack, time_at(used), time_at(used + length), length, length, stretch.samples});
    used += length;
    last = &stretch;
  }
  return lanes;
}

class Writer {
 public:
  Writer(const Profile& profile, std::ostream& out) : profile_(profile), out_(out) {
    for (FunctionId id = 0; id < profile.stacks.function_count(); ++id) {
      const Function& function = profile.stacks.function(id);
      const std::string& file = function.file.empty() ? function.module : function.file;
      names_.push_back(
          fmt::format(R"("name":{},"cat":{})", json_name(function.name), json_name(origin_name(origin_of(function)))));
      places_.push_back(
          file.empty() ? ""
                       : fmt::format(R"(,"args":{{"file":{}{}}})", json_name(file),
                                     function.first_line > 0 ? fmt::format(R"(,"line":{})", function.first_line) : ""));
    }
  }

  void write() {
    out_ << fmt::format(R"({{"displayTimeUnit":"ms","otherData":{{"exporter":"pystack-sample","subject":{},)"
                        R"("sample_milliseconds":{},"has_real_times":{}}},"traceEvents":[)",
                        json_name(title_of(profile_)), sample_milliseconds(profile_.recording),
                        !profile_.timeline.empty());
    ViewerIds ids;
    std::set<Pid> named;
    for (const ThreadHistory& history : thread_histories(profile_)) {
      const ProfiledThread& thread = history.thread;
      const std::string name = name_of(thread);
      std::size_t number = 0;
      for (const Lane& lane : lay_out(history.stretches)) {
        owner_ = fmt::format(R"("pid":{},"tid":{})", std::clamp<Pid>(thread.pid, 1, INT32_MAX),
                             ids.unique(number++ == 0 ? thread.tid : 0));
        if (named.insert(thread.pid).second) write_name("process_name", "Python");
        write_name("thread_name", number == 1 ? name : fmt::format("{}, lane {}", name, number));
        write_lane(lane);
      }
    }
    out_ << buffer_ << "\n]}\n";
  }

 private:
  struct Call {
    FunctionId function;
    std::uint64_t samples_before;
  };

  void write_name(const char* kind, const std::string& name) {
    buffer_ += fmt::format(
        "{}\n"
        R"({{"ph":"M","name":"{}","cat":"__metadata","ts":0,{},"args":{{"name":{}}}}})",
        comma_(), kind, owner_, json_name(name));
  }

  void set_time(double milliseconds) {
    time_ = fmt::format(R"({},"ts":{},)", owner_, std::round(milliseconds * 1e6) / 1e3);
  }

  std::string& begin_event(const char* phase, FunctionId function) {
    if (buffer_.size() > 1 << 16) {
      out_ << buffer_;
      buffer_.clear();
    }
    return buffer_.append(",\n{\"ph\":\"").append(phase).append("\",").append(time_).append(names_[function]);
  }

  void end_calls(std::size_t kept) {
    for (; calls_.size() > kept; calls_.pop_back()) {
      const fmt::format_int samples(samples_ - calls_.back().samples_before);
      begin_event("E", calls_.back().function).append(R"(,"args":{"samples":)").append(samples.c_str()) += "}}";
    }
  }

  // A call lasts for as long as its function is at its depth, whatever its line.
  void write_lane(const Lane& lane) {
    const StackTable& stacks = profile_.stacks;
    std::vector<FrameId> frames;
    double now = -1;
    for (const Stretch& stretch : lane) {
      if (stretch.start > now) {
        end_calls(0);
        set_time(stretch.start);
      }
      stacks.frames_of(stretch.stack, frames);
      std::size_t depth = 0;
      while (depth < std::min(frames.size(), calls_.size()) &&
             stacks.frame(frames[depth]).function == calls_[depth].function) {
        ++depth;
      }
      end_calls(depth);
      for (; depth < frames.size(); ++depth) {
        calls_.push_back({stacks.frame(frames[depth]).function, samples_});
        begin_event("B", calls_.back().function).append(places_[calls_.back().function]) += '}';
      }
      samples_ += stretch.samples;
      now = stretch.end;
      set_time(now);
    }
    end_calls(0);
  }

  const Profile& profile_;
  std::ostream& out_;
  std::vector<std::string> names_;  // These two are parts of events, by function.
  std::vector<std::string> places_;
  std::string buffer_;
  std::string owner_;
  std::string time_;
  Commas comma_;
  std::vector<Call> calls_;
  std::uint64_t samples_ = 0;
};

}  // namespace

void write_chrometrace(const Profile& profile, std::ostream& out) { Writer(profile, out).write(); }

}  // namespace pystack
