#pragma once

#include <map>
#include <vector>

#include "record/options.h"
#include "record/sinks/cpu_accounts.h"
#include "record/sinks/profile_sink.h"
#include "target/budget.h"

namespace pystack {

// Stands before the profile under `--mode cpu`. It holds the samples back for a moment, until it has read what the
// kernel charged for that time, and passes them on with weights that add up to that.
class CpuSink final : public SampleSink {
 public:
  CpuSink(const Clock& clock, const RecorderOptions& options, TagTable& tags, ProfileSink& next)
      : clock_(clock), options_(options), tags_(tags), next_(next) {}

  void begin(const PythonProcess& process, bool is_new) override;
  void begin_period(Instant origin) override { next_.begin_period(origin); }
  void begin_tick(const Tick& tick) override;
  void add(const Tick& tick, const PythonProcess& process, std::span<const Sample> samples) override;
  void remove(const PythonProcess& process) override;
  void flush() override;
  void change_tables(const StackTable& old, StackTable& fresh) override;

 private:
  struct Process {
    Process(const PythonProcess& process, bool is_new) : accounts(process, is_new) {}

    CpuAccounts accounts;
    std::vector<std::size_t> held;  // Its samples, as indexes in `samples_`.
  };

  struct HeldTick {
    Tick tick;
    std::size_t first_sample;
  };

  std::span<Sample* const> take_held(Process& process);
  void take_unsampled(Pid pid, Process& process, Duration least);
  void pass_on();
  void pass_on_unsampled(std::size_t ticks_left);

  const Clock& clock_;
  const RecorderOptions& options_;
  TagTable& tags_;
  ProfileSink& next_;

  std::map<Pid, Process> processes_;
  std::vector<HeldTick> ticks_;
  std::vector<Sample> samples_;  // Of their subjects, only the ids are still valid.
  std::vector<Sample*> batch_;
  std::vector<CpuAccounts::Unsampled> unsampled_;
  Duration tick_length_{};  // The mean of the last batch.

  // Reading the charges gets at most 1/50 of our time, and the readings are at least 50 ms apart.
  Budget budget_{50, std::chrono::milliseconds(50)};
};

}  // namespace pystack
