#include "record/sampler.h"

#include <algorithm>
#include <random>

namespace pystack {
namespace {

using namespace std::chrono_literals;

// However low the rate, we look this often for processes that have ended, and for a Python while there is none.
constexpr Duration kCheckPeriod = 200ms;
constexpr Duration kWaitingPeriod = 1ms;

}  // namespace

Sampler::Sampler(Follower& follower, Clock& clock, const SamplerOptions& options, Profile& profile)
    : follower_(follower),
      clock_(clock),
      options_(options),
      profile_(profile),
      start_(clock.now() + options.delay.value_or(0s)),
      end_(options.duration ? start_ + *options.duration : Instant::max()),
      schedule_(start_, options.rate, std::random_device()()),
      next_check_(clock.now() + kCheckPeriod) {
  begin_period();
}

void Sampler::begin_period() {
  origin_ = reached_;
  Recording& recording = profile_.recording;
  recording.mode = options_.mode;
  recording.of_tasks = options_.tasks;
  recording.rate = options_.rate;
  recording.start = std::chrono::system_clock::now() + (origin_ - clock_.now());
  if (options_.keep_timeline) profile_.timeline.start(options_.rate);
}

bool Sampler::run_until(Instant pause) {
  Recording& recording = profile_.recording;
  Instant now = clock_.now();
  bool is_paused = false;
  while (!follower_.all_have_ended()) {
    const Instant next_look = follower_.is_waiting() ? now + kWaitingPeriod : next_check_;
    const bool go_on = clock_.sleep_until(std::min({schedule_.due(), next_look, next_check_, pause, end_}));
    now = clock_.now();
    if (!go_on || (now >= end_ && schedule_.due() >= end_)) break;
    is_paused = now >= pause && schedule_.due() >= pause;
    if (is_paused) break;

    follower_.look_around(now);
    if (now >= schedule_.due()) {
      profile_.timeline.begin_tick(std::min(now, end_) - origin_);
      follower_.tick(now);
      ++recording.ticks;
      recording.missed_ticks += schedule_.advance(std::min(now, end_));
    }
    if (now >= next_check_) {
      next_check_ = now + kCheckPeriod;
      follower_.notice_endings();
    }
  }
  reached_ = std::clamp(now, start_, end_);
  recording.seconds = std::chrono::duration<double>(reached_ - origin_).count();
  if (is_paused) return true;
  follower_.finish();
  recording.missed_ticks += schedule_.left_before(reached_);
  return false;
}

Take Sampler::end_period() {
  Take take = follower_.take_and_go_on();
  begin_period();
  return take;
}

}  // namespace pystack
