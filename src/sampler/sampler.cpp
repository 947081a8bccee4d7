#include "sampler/sampler.h"

#include <algorithm>
#include <random>

#include "sampler/schedule.h"

namespace pystack {
namespace {

using namespace std::chrono_literals;

constexpr Duration kProgressPeriod = 200ms;

// While there is no Python to sample, we look for one this often, however low the rate.
constexpr Duration kWaitingPeriod = 1ms;

}  // namespace

void run_sampler(Follower& follower, Clock& clock, const SamplerOptions& options, Recording& recording,
                 const std::function<void()>& show_progress) {
  recording.mode = options.mode;
  recording.rate = options.rate;
  const Instant start = clock.now();
  const Instant end = options.duration ? start + *options.duration : Instant::max();
  Schedule schedule(start, options.rate, std::random_device()());
  Instant next_progress = start + kProgressPeriod;

  Instant now = start;
  while (!follower.all_have_ended()) {
    const Instant next_look = follower.is_waiting() ? now + kWaitingPeriod : next_progress;
    const bool go_on = clock.sleep_until(std::min({schedule.due(), next_look, next_progress, end}));
    now = clock.now();
    if (!go_on || (now >= end && schedule.due() >= end)) break;

    follower.look_around(now);
    if (now >= schedule.due()) {
      follower.tick(now);
      ++recording.ticks;
      recording.missed_ticks += schedule.advance(std::min(now, end));
    }
    if (now >= next_progress) {
      recording.seconds = std::chrono::duration<double>(now - start).count();
      next_progress = now + kProgressPeriod;
      follower.notice_endings();
      show_progress();
    }
  }
  follower.finish();
  now = std::min(now, end);
  recording.missed_ticks += schedule.left_before(now);
  recording.seconds = std::chrono::duration<double>(now - start).count();
}

}  // namespace pystack
