#include "formats/viewers/thread_history.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "profile/ordering.h"

namespace pystack {
namespace {

double milliseconds(Timeline::Time time) { return std::chrono::duration<double, std::milli>(time).count(); }

// Indexed by StackId.
std::vector<bool> collecting_stacks(const StackTable& stacks) {
  std::vector<bool> is_collector(stacks.function_count());
  for (FunctionId id = 0; id < is_collector.size(); ++id)
    is_collector[id] = stacks.function(id).kind == FrameKind::Marker && stacks.function(id).name == "<GC>";
  std::vector<bool> collects(stacks.stack_count());
  for (StackId id = 1; id < collects.size(); ++id)
    collects[id] = collects[stacks.caller(id)] || is_collector[stacks.frame(stacks.innermost(id)).function];
  return collects;
}

void add_markers(const Profile& profile, std::vector<ThreadHistory>& histories) {
  const std::vector<bool> collects = collecting_stacks(profile.stacks);
  std::map<std::tuple<Pid, Pid, std::string>, ThreadHistory*> by_thread;
  for (ThreadHistory& history : histories) {
    by_thread[{history.thread.pid, history.thread.tid, history.thread.name}] = &history;
    for (const StackInterval& interval : history.intervals) {
      if (!collects[interval.stack]) continue;
      if (history.markers.empty() || history.markers.back().end < interval.start)
        history.markers.push_back({"gc", "Garbage collection", interval.start, interval.end});
      history.markers.back().end = std::max(history.markers.back().end, interval.end);
    }
  }
  for (const TimedCall& call : profile.calls.all()) {
    const ProfiledThread thread = thread_of(profile.tags, call.thread);
    const auto history = by_thread.find({thread.pid, thread.tid, thread.name});
    if (!call.start || history == by_thread.end()) continue;
    const Tag& name = profile.tags.tag(call.name);
    history->second->markers.push_back(
        {name.key, name.value, std::max(milliseconds(*call.start), 0.0), milliseconds(*call.start + call.length)});
  }
  for (ThreadHistory& history : histories) {
    std::sort(history.markers.begin(), history.markers.end(),
              [](const Marker& a, const Marker& b) { return std::tie(a.start, b.end) < std::tie(b.start, a.end); });
  }
}

}  // namespace

double sample_milliseconds(const Recording& recording) {
  return recording.is_timed() ? milliseconds(recording.interval()) : 1;
}

std::vector<ThreadHistory> thread_histories(const Profile& profile) {
  const Recording& recording = profile.recording;
  const auto weight_of = [&](const Tally& tally) {
    return recording.is_timed() ? tally.weight / 1e6 : static_cast<double>(recording.count_of(tally));
  };
  const ThreadList list(profile);
  const std::vector<State> states = states_of(profile);
  std::vector<ThreadHistory> histories(list.threads.size());
  for (std::size_t index = 0; index < histories.size(); ++index) histories[index].thread = list.threads[index];
  if (profile.timeline.empty()) {
    for (const auto& [key, tally] : ordered_tallies(profile)) {
      std::vector<StackInterval>& intervals = histories[list.index_of[key.tags]].intervals;
      const double start = intervals.empty() ? 0 : intervals.back().end;
      const double weight = weight_of(tally);
      intervals.push_back(
          {key.stack, start, start + weight, weight, weight, recording.count_of(tally), states[key.tags]});
    }
  } else {
    const std::vector<Timeline::Slot>& slots = profile.timeline.slots();
    const Timeline::Extents extents(slots);
    for (const Timeline::Span& span : profile.timeline.spans()) {
      const Timeline::Time end = std::max(slots[span.first].end, slots[span.first + span.length - 1].end);
      histories[list.index_of[span.key.tags]].intervals.push_back(
          {span.key.stack, milliseconds(slots[span.first].start), milliseconds(end), extents.of(span).covered / 1e6,
           weight_of(span.tally), span.tally.samples, states[span.key.tags]});
    }
    const std::vector<std::uint32_t> places = tree_order(profile.stacks);
    for (ThreadHistory& history : histories) {
      std::sort(history.intervals.begin(), history.intervals.end(),
                [&](const StackInterval& a, const StackInterval& b) {
                  return std::tie(a.start, b.end, places[a.stack]) < std::tie(b.start, a.end, places[b.stack]);
                });
    }
    add_markers(profile, histories);
  }
  std::erase_if(histories, [](const ThreadHistory& history) { return history.intervals.empty(); });
  return histories;
}

}  // namespace pystack
