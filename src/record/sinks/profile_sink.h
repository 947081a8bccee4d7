#pragma once

#include <deque>

#include "profile/profile.h"
#include "record/call_book.h"
#include "record/sinks/sample_sink.h"

namespace pystack {

// Adds each sample that has a weight to the profile and its timeline, and counts the flaws of those. A sample
// that is in a timed call waits until the `CallBook` has its tags, and so does all that comes after it.
class ProfileSink final : public SampleSink {
 public:
  ProfileSink(Profile& profile, CallBook& calls) : profile_(profile), calls_(calls) {}

  void begin_period(Instant origin) override {
    origin_ = origin;
    has_tick_ = false;
  }

  // Whether a tick of this period has begun. Nothing can be added before that.
  [[nodiscard]] bool has_tick() const { return has_tick_; }

  void begin_tick(const Tick& tick) override;
  void add(const Tick& tick, const PythonProcess& process, std::span<const Sample> samples) override;
  void flush() override { release(true); }

  void add(const Sample& sample, std::uint64_t count = 1);

  // Time that is known to have been spent, though no sample shows where.
  void add_unsampled(const char* marker, TagSetId tags, Duration time);

 private:
  // Samples, or else the beginning of the next of `held_ticks_`.
  struct Held {
    SampleKey key;
    Tally tally;
    CallId call = kNoCall;
    bool is_tick = false;
  };

  void start(const Tick& tick);
  void add_or_hold(SampleKey key, Tally tally, CallId call);
  void release(bool is_urgent);

  Profile& profile_;
  CallBook& calls_;
  std::deque<Held> held_;
  std::deque<Tick> held_ticks_;
  Instant origin_;
  bool has_tick_ = false;
};

}  // namespace pystack
