#pragma once

#include "record/follower.h"
#include "record/schedule.h"

namespace pystack {

// Makes the follower tick at the right times, and keeps the profile's account of those. The recording, or its delay,
// begins when this is made.
class Sampler {
 public:
  Sampler(Follower& follower, Clock& clock, const SamplerOptions& options, Profile& profile);

  // When the first period begins, after any delay.
  [[nodiscard]] Instant start() const { return start_; }

  // Samples until then, and leaves the profile up to date. False, perhaps sooner, once the recording is over: its
  // duration has passed, the clock says to stop, or the processes have ended.
  bool run_until(Instant pause);

  // Takes the samples so far out of the profile. The next period begins where the last `run_until` ended.
  Take end_period();

 private:
  void begin_period();

  Follower& follower_;
  Clock& clock_;
  const SamplerOptions& options_;
  Profile& profile_;

  Instant start_;
  Instant end_;
  Schedule schedule_;
  Instant origin_ = start_;  // Of this period.
  Instant reached_ = start_;
  Instant next_check_;
};

}  // namespace pystack
