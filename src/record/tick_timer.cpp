#include "record/tick_timer.h"

#include <algorithm>

namespace pystack {
namespace {

using namespace std::chrono_literals;

constexpr Duration kLatestTick = 1s;

// A reading may take this many times its CPU time on a busy machine. What it takes beyond that, we were stopped.
constexpr int kMostSlowdown = 20;

// To read our CPU time takes a system call, which a high rate cannot afford at each tick.
constexpr Duration kCpuTimePeriod = 5ms;

}  // namespace

TickTimer::TickTimer(const Clock& clock, Instant start, Instant end, double rate, std::uint64_t seed)
    : clock_(clock),
      end_(end),
      schedule_(start, rate, seed),
      period_(static_cast<Duration::rep>(std::clamp(1e9 / rate, 1.0, 1e17))) {}

Duration TickTimer::hole_before(Instant end) const {
  if (end - due() <= kLatestTick) return {};
  const Duration reading = std::min(reading_end_ - reading_start_, kMostSlowdown * (clock_.cpu_time() - cpu_time_));
  const Duration lateness = end - std::max(due(), reading_start_ + reading);
  return lateness > kLatestTick ? lateness : Duration();
}

TickTimer::Taken TickTimer::take(Instant now) {
  const Duration lateness = hole_before(now);
  const Instant from = schedule_.period_start();
  const std::uint64_t missed = schedule_.advance(std::min(now, end_));
  const Instant until = schedule_.period_start();
  // A hole is made of whole periods, and leaves the tick its own.
  const Duration hole =
      lateness == Duration() ? lateness : period_ * std::min(static_cast<Duration::rep>(missed), lateness / period_);

  reading_start_ = now;
  cpu_time_ = latest_cpu_time_;
  return {{now, from + hole, until, hole}, missed};
}

// When asked for our CPU time, Linux also notices that our time slice is used up, and may give the CPU away. That must
// not happen between the instant of a tick and its reading.
void TickTimer::end_reading() {
  reading_end_ = clock_.now();
  if (reading_end_ - cpu_time_read_at_ < kCpuTimePeriod) return;
  latest_cpu_time_ = clock_.cpu_time();
  cpu_time_read_at_ = reading_end_;
}

}  // namespace pystack
