#pragma once

#include <algorithm>

#include "target/host.h"

namespace pystack {

// Keeps a chore beside the sampling to a small share of our time, however much it comes to cost.
class Budget {
 public:
  explicit Budget(Duration least_gap) : least_gap_(least_gap) {}

  template <class Chore>
  void run_if_due(const Clock& clock, Instant now, Chore chore) {
    if (now < next_) return;
    const Instant start = clock.now();
    chore();
    next_ = start + std::clamp<Duration>((clock.now() - start) * kShare, least_gap_, kLongestGap);
  }

 private:
  static constexpr int kShare = 25;
  static constexpr Duration kLongestGap = std::chrono::seconds(1);

  Duration least_gap_;
  Instant next_;
};

}  // namespace pystack
