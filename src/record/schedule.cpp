#include "record/schedule.h"

#include <algorithm>

namespace pystack {

Schedule::Schedule(Instant start, double rate, std::uint64_t seed)
    : start_(start), period_(std::clamp(1e9 / rate, 1.0, 1e17)), random_(seed) {
  draw();
}

std::uint64_t Schedule::period_at(Instant instant) const {
  return static_cast<std::uint64_t>(static_cast<double>((instant - start_).count()) / period_);
}

void Schedule::draw() {
  const double within = std::uniform_real_distribution<double>()(random_);
  due_ = start_ + Duration(static_cast<Duration::rep>((static_cast<double>(index_) + within) * period_));
}

std::uint64_t Schedule::advance(Instant now) {
  ++index_;
  const std::uint64_t skipped = left_before(now);
  index_ += skipped;
  draw();
  return skipped;
}

std::uint64_t Schedule::left_before(Instant end) const { return std::max(period_at(end), index_) - index_; }

}  // namespace pystack
