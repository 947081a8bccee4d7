#pragma once

#include <cstdint>
#include <random>

#include "target/host.h"

namespace pystack {

// One tick at a uniformly random instant of each period. A fixed grid would alias with periodic work, and
// independent gaps would make the number of samples wander.
class Schedule {
 public:
  Schedule(Instant start, double rate, std::uint64_t seed);

  [[nodiscard]] Instant due() const { return due_; }

  // The start of the period whose tick is due.
  [[nodiscard]] Instant period_start() const {
    return start_ + Duration(static_cast<Duration::rep>(static_cast<double>(index_) * period_));
  }

  // Moves on from the tick that was due. The periods that have wholly passed by `now` are skipped, never made up.
  // Gives their number.
  std::uint64_t advance(Instant now);

  // How many periods end by `end` and have not had their tick.
  [[nodiscard]] std::uint64_t left_before(Instant end) const;

 private:
  [[nodiscard]] std::uint64_t period_at(Instant instant) const;
  void draw();

  Instant start_;
  double period_;  // In nanoseconds.
  std::mt19937_64 random_;
  std::uint64_t index_ = 0;
  Instant due_;
};

}  // namespace pystack
