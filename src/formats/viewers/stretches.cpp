#include "formats/viewers/stretches.h"

#include <algorithm>
#include <tuple>

#include "profile/samples.h"

namespace pystack {
namespace {

double milliseconds(Timeline::Time time) { return std::chrono::duration<double, std::milli>(time).count(); }

}  // namespace

double sample_milliseconds(const Recording& recording) {
  return recording.is_known() ? milliseconds(recording.interval()) : 1;
}

std::vector<ThreadHistory> thread_histories(const Profile& profile) {
  std::vector<ThreadHistory> histories(profile.threads.size());
  for (ThreadIndex thread = 0; thread < histories.size(); ++thread) histories[thread].thread = thread;
  if (profile.timeline.empty()) {
    const double interval = sample_milliseconds(profile.recording);
    for (const auto& [thread, stack, count] : ordered_samples(profile)) {
      std::vector<Stretch>& stretches = histories[thread].stretches;
      const double start = stretches.empty() ? 0 : stretches.back().end;
      stretches.push_back({stack, start, start + static_cast<double>(count) * interval, count, count});
    }
  } else {
    const std::vector<Timeline::Slot>& slots = profile.timeline.slots();
    const std::vector<std::uint64_t> before = profile.timeline.ticks_before();
    for (const auto& [thread, stack, first, length, count] : profile.timeline.spans()) {
      histories[thread].stretches.push_back({stack, milliseconds(slots[first].start),
                                             milliseconds(std::max(slots[first].end, slots[first + length - 1].end)),
                                             count, before[first + length] - before[first]});
    }
    const std::vector<std::uint32_t> places = tree_order(profile.stacks);
    for (ThreadHistory& history : histories) {
      std::sort(history.stretches.begin(), history.stretches.end(), [&](const Stretch& a, const Stretch& b) {
        return std::tie(a.start, b.end, places[a.stack]) < std::tie(b.start, a.end, places[b.stack]);
      });
    }
  }
  std::erase_if(histories, [](const ThreadHistory& history) { return history.stretches.empty(); });
  return histories;
}

}  // namespace pystack
