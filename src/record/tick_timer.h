#pragma once

#include <cstdint>

#include "record/sample.h"
#include "record/schedule.h"

namespace pystack {

// Says when the next tick is due, and what time it stands for.
//
// A tick that comes late stands for the periods that were missed before it too, so a phase in which the sampler gets
// little CPU keeps its true length. But after over a second, one stack says too little about the time that has passed,
// and that time becomes a hole. The time that our own reading took is never a hole, however many stacks there are.
class TickTimer {
 public:
  TickTimer(const Clock& clock, Instant start, Instant end, double rate, std::uint64_t seed);

  [[nodiscard]] Instant due() const { return schedule_.due(); }

  // Up to here, ticks and holes have accounted for the time.
  [[nodiscard]] Instant accounted_until() const { return schedule_.period_start(); }

  struct Taken {
    Tick tick;
    std::uint64_t missed = 0;  // The ticks that were due before it, and are not made up.
  };

  // The tick that is due, which is read at `now`.
  Taken take(Instant now);

  // After that tick has been read.
  void end_reading();

  // At the end of a recording that stops at `end`: how many ticks were still due, and whether that is a hole.
  [[nodiscard]] std::uint64_t left_before(Instant end) const { return schedule_.left_before(end); }
  [[nodiscard]] Duration hole_before(Instant end) const;

 private:
  const Clock& clock_;
  Instant end_;
  Schedule schedule_;
  Duration period_;

  Instant reading_start_;
  Instant reading_end_;
  Duration cpu_time_{};  // Ours, shortly before `reading_start_`.
  Duration latest_cpu_time_ = clock_.cpu_time();
  Instant cpu_time_read_at_;
};

}  // namespace pystack
