#pragma once

#include <algorithm>
#include <chrono>
#include <utility>

#include "target/host.h"

namespace pystack {

// Limits a recurring chore, such as the search for new processes, to a fixed share of the sampler's time: the longer
// the chore takes, the less often it runs.
class Budget {
 public:
  // The chore gets 1/`parts` of the time. Runs start at least `least_gap` apart, and the cost of one run delays the
  // next by at most `longest_gap`.
  //
  // A single slow run must not hold the chore up, since on a busy machine it may only have waited for a CPU. By
  // default, a run is therefore charged the lesser of its own cost and the previous run's. With a `credit`, every run
  // is charged in full instead, and the chore may be that far ahead of its share, which also allows short bursts.
  constexpr Budget(int parts, Duration least_gap, Duration longest_gap = std::chrono::seconds(1), Duration credit = {})
      : parts_(parts), least_gap_(least_gap), longest_gap_(longest_gap), credit_(credit) {}

  // `least_gap` can lengthen the constructor's, for a run that is not urgent.
  [[nodiscard]] bool is_due(Instant now, Duration least_gap = {}) const {
    return now >= last_start_ + std::max(least_gap, least_gap_) && now + credit_ >= paid_until_;
  }

  // Runs the chore, due or not, and charges for it. `clock` is a `Clock` or a `std::chrono::steady_clock`.
  template <class AnyClock, class Chore>
  void run(const AnyClock& clock, Chore chore) {
    const Instant start = clock.now();
    chore();
    const Duration cost = clock.now() - start;
    const Duration charged = credit_ > Duration::zero() ? cost : std::min(cost, last_cost_);
    paid_until_ = std::max(paid_until_, start) + std::min(charged * parts_, longest_gap_);
    last_start_ = start;
    last_cost_ = cost;
  }

  template <class Chore>
  void run_if_due(const Clock& clock, Instant now, Chore chore) {
    if (is_due(now)) run(clock, std::move(chore));
  }

 private:
  int parts_;
  Duration least_gap_;
  Duration longest_gap_;
  Duration credit_;
  Duration last_cost_{};
  Instant last_start_ = Instant::min();
  Instant paid_until_;
};

}  // namespace pystack
