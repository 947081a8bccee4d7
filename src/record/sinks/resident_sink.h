#pragma once

#include "profile/recording.h"
#include "record/sinks/sample_sink.h"
#include "target/budget.h"

namespace pystack {

// Notes the resident memory of each process now and then, in `Recording::resident`.
class ResidentSink final : public SampleSink {
 public:
  ResidentSink(const Clock& clock, Recording& recording) : clock_(clock), recording_(recording) {}

  void begin(const PythonProcess& process, bool is_new) override;
  void begin_period(Instant origin) override;
  void begin_tick(const Tick& tick) override;
  void add(const Tick& /*tick*/, const PythonProcess& /*process*/, std::span<const Sample> /*samples*/) override {}
  void remove(const PythonProcess& process) override;

 private:
  void note(const PythonProcess& process);

  const Clock& clock_;
  Recording& recording_;
  Instant origin_;
  std::vector<const PythonProcess*> processes_;
  IntegerMap<std::size_t> series_of_;  // The index in `Recording::resident`, by pid.
  Budget budget_{500, std::chrono::milliseconds(50)};
};

}  // namespace pystack
