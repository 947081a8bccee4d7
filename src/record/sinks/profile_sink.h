#pragma once

#include "profile/profile.h"
#include "record/sinks/sample_sink.h"

namespace pystack {

// Adds each sample that has a weight to the profile and its timeline, and counts the flaws of those.
class ProfileSink final : public SampleSink {
 public:
  explicit ProfileSink(Profile& profile) : profile_(profile) {}

  // The timeline counts from `origin`.
  void begin_period(Instant origin) {
    origin_ = origin;
    has_tick_ = false;
  }

  // Whether a tick of this period has begun. Nothing can be added before that.
  [[nodiscard]] bool has_tick() const { return has_tick_; }

  void begin_tick(const Tick& tick) override;
  void add(const Tick& tick, const PythonProcess& process, std::span<const Sample> samples) override;

  void add(const Sample& sample, std::uint64_t count = 1);

  // Time that is known to have been spent, though no sample shows where.
  void add_unsampled(const char* marker, TagSetId tags, Duration time);

 private:
  Profile& profile_;
  Instant origin_;
  bool has_tick_ = false;
};

}  // namespace pystack
