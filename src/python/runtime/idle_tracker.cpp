#include "python/runtime/idle_tracker.h"

#include <algorithm>

namespace pystack::python {
namespace {

constexpr std::uint64_t kCopiesToGiveUp = 64;
constexpr std::uint64_t kSkipsToPayOff = 4 * kCopiesToGiveUp;
constexpr std::uint64_t kMaxThreshold = 1 << 15;
constexpr std::uint64_t kNever = std::uint64_t{1} << 62;

// The copy of a process costs more than that of a thread, so its watch pays off sooner. Both are staggered by their id,
// since starting all watches in one tick would overrun it.
std::uint64_t copies_before_watch(std::uint64_t threshold, const Target& target, Pid tid) {
  if (tid == Target::kAllThreads) return threshold / 4 + static_cast<std::uint64_t>(target.pid() % 3);
  return threshold + static_cast<std::uint64_t>(tid % 32);
}

}  // namespace

void IdleTracker::drop_watch() {
  watch_.reset();
  stamp_ = walked_stamp_ = std::nullopt;
  if (skips_ >= kSkipsToPayOff) watch_threshold_ = kFirstThreshold;
  copies_ = skips_ = 0;
}

void IdleTracker::note_stack(Target& target, Pid tid, bool is_as_before) {
  if (!watch_) {
    copies_ = is_as_before ? copies_ + 1 : 0;
    if (copies_ < copies_before_watch(watch_threshold_, target, tid)) return;
    watch_ = target.watch_sleep(tid);
    copies_ = 0;
    watch_threshold_ = std::min(watch_threshold_ * kFirstThreshold, kMaxThreshold);
  } else if (!is_as_before && walked_stamp_ && has_slept()) {
    // The stack changed while the watched thread slept, so another OS thread is using this thread state.
    drop_watch();
    watch_threshold_ = kNever;
  } else if (++copies_ > kCopiesToGiveUp) {
    drop_watch();
  } else {
    walked_stamp_ = stamp_;
  }
}

void IdleTracker::note_no_stack() { stamp_ = walked_stamp_ = std::nullopt; }

}  // namespace pystack::python
