#pragma once

#include <algorithm>
#include <utility>

#include "target/host.h"

namespace pystack {

// Keeps a chore beside the sampling to a small share of our time, however much it comes to cost.
class Budget {
 public:
  // The chore gets one part in `parts`.
  Budget(int parts, Duration least_gap) : parts_(parts), least_gap_(least_gap) {}

  template <class Chore>
  void run_if_due(const Clock& clock, Instant now, Chore chore) {
    if (now < next_) return;
    const Instant start = clock.now();
    chore();
    // On a busy machine, one slow run may have been spent waiting for a CPU.
    const Duration cost = clock.now() - start;
    next_ =
        start + std::clamp<Duration>(std::min(cost, std::exchange(last_cost_, cost)) * parts_, least_gap_, kLongestGap);
  }

 private:
  static constexpr Duration kLongestGap = std::chrono::seconds(1);

  int parts_;
  Duration least_gap_;
  Duration last_cost_{};
  Instant next_;
};

}  // namespace pystack
