#include "python/runtime/idle_tracker.h"

#include <algorithm>

namespace pystack::python {
namespace {

constexpr std::uint64_t kCopiesToGiveUp = 64;
constexpr std::uint64_t kTicksToShare = 32;  // To start all watches in one would make us miss the next.
constexpr std::uint64_t kLongestPatience = 1 << 15;
constexpr std::uint64_t kNever = std::uint64_t{1} << 62;

}  // namespace

void IdleTracker::drop_watch() {
  watch_.reset();
  stamp_ = walked_stamp_ = std::nullopt;
  copies_ = 0;
}

void IdleTracker::note_stack(Target& target, Pid tid, bool is_as_before) {
  if (!watch_) {
    copies_ = is_as_before ? copies_ + 1 : 0;
    if (copies_ < patience_ + static_cast<std::uint64_t>(tid) % kTicksToShare) return;
    watch_ = target.watch_sleep(tid);
    copies_ = 0;
    patience_ = std::min(patience_ * kFirstPatience, kLongestPatience);
  } else if (!is_as_before && walked_stamp_ && has_slept()) {
    // The thread state is run by another thread than the one that it names.
    drop_watch();
    patience_ = kNever;
  } else if (++copies_ > kCopiesToGiveUp) {
    drop_watch();
  } else {
    walked_stamp_ = stamp_;
  }
}

void IdleTracker::note_no_stack() { stamp_ = walked_stamp_ = std::nullopt; }

}  // namespace pystack::python
