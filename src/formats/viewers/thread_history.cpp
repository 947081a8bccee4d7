#include "formats/viewers/thread_history.h"

#include <algorithm>
#include <tuple>

#include "profile/ordering.h"

namespace pystack {
namespace {

double milliseconds(Timeline::Time time) { return std::chrono::duration<double, std::milli>(time).count(); }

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
  std::vector<ThreadHistory> histories(list.threads.size());
  for (std::size_t index = 0; index < histories.size(); ++index) histories[index].thread = list.threads[index];
  if (profile.timeline.empty()) {
    for (const auto& [key, tally] : ordered_tallies(profile)) {
      std::vector<StackInterval>& intervals = histories[list.index_of[key.tags]].intervals;
      const double start = intervals.empty() ? 0 : intervals.back().end;
      const double weight = weight_of(tally);
      intervals.push_back({key.stack, start, start + weight, weight, weight, recording.count_of(tally)});
    }
  } else {
    const std::vector<Timeline::Slot>& slots = profile.timeline.slots();
    const Timeline::Extents extents(slots);
    for (const Timeline::Span& span : profile.timeline.spans()) {
      const Timeline::Time end = std::max(slots[span.first].end, slots[span.first + span.length - 1].end);
      histories[list.index_of[span.key.tags]].intervals.push_back(
          {span.key.stack, milliseconds(slots[span.first].start), milliseconds(end), extents.of(span).covered / 1e6,
           weight_of(span.tally), span.tally.samples});
    }
    const std::vector<std::uint32_t> places = tree_order(profile.stacks);
    for (ThreadHistory& history : histories) {
      std::sort(history.intervals.begin(), history.intervals.end(),
                [&](const StackInterval& a, const StackInterval& b) {
                  return std::tie(a.start, b.end, places[a.stack]) < std::tie(b.start, a.end, places[b.stack]);
                });
    }
  }
  std::erase_if(histories, [](const ThreadHistory& history) { return history.intervals.empty(); });
  return histories;
}

}  // namespace pystack
