#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "record/recorder.h"

namespace pystack::watch {

// Keeps the last stretch of a recording, as a few periods of which the oldest is dropped.
class History {
 public:
  using Periods = std::vector<std::shared_ptr<const Profile>>;

  History(Recorder& recorder, Duration length) : recorder_(recorder), period_(length / kPeriods) {}

  // Ends the present period if that is due.
  void advance(Instant now);

  // At least the last `length`, and at most a period more. It is cheap, and another thread may use the result.
  Periods so_far();

  static Profile joined(const Periods& periods);

 private:
  static constexpr std::size_t kPeriods = 6;

  Recorder& recorder_;
  Duration period_;
  std::optional<Instant> period_start_;
  std::deque<std::shared_ptr<const Profile>> periods_;
};

}  // namespace pystack::watch
