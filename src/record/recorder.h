#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "record/follower.h"
#include "record/process_sampler.h"
#include "record/sinks/profile_sink.h"
#include "record/sinks/resident_sink.h"
#include "record/tick_timer.h"

namespace pystack {

// A profile that has left its recorder, so that another thread may work on it.
struct TakenProfile {
  Profile profile;
  std::shared_ptr<NativeFrames> native_frames;  // Null unless the profile has placeholders for native frames.

  // The profile with its native frames named, and the idle threads of native pools marked. That reads debug files, and
  // so may take long.
  Profile named() &&;
};

// One recording. At each tick it has every process sampled, and passes the samples to its profile and its other sinks.
class Recorder final : private Follower::Owner {
 public:
  // Finds the Python in a process, whose stacks are then interned in that table.
  using Attach = std::function<Result<std::unique_ptr<PythonProcess>>(Pid, StackTable&)>;

  Recorder(ProcessTree& tree, Clock& clock, RecorderOptions options, Attach attach);
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  ~Recorder() = default;

  // Before either of the next two. The sink also gets a sample of each Python thread that the profile leaves out.
  void add_sink(SampleSink& sink);

  // One of these begins the recording, or its delay. See `Follower`. `subject` is the launched command's text.
  Result<void> follow_running(Pid pid);
  void follow_launched(Pid pid, std::string subject);

  // When the first period begins, after any delay.
  [[nodiscard]] Instant start() const { return start_; }

  // Samples until then. False, perhaps sooner, once the recording is over: its duration has passed, the clock says to
  // stop, or the processes have ended.
  bool run_until(Instant pause);

  // Its tables and its `recording` are up to date. For the samples, use `has_samples`, `copy_so_far`, `end_period`
  // or `take`.
  [[nodiscard]] const Profile& profile() const { return profile_; }

  [[nodiscard]] const CallBook& calls() const { return calls_; }

  bool has_samples();

  // With its native frames named, for which the first call reads debug files.
  Profile copy_so_far();

  // Takes the samples so far out of the profile. The next period begins where the last `run_until` ended. However often
  // this is done, memory stays within what the samples between two calls need.
  TakenProfile end_period();

  // The last call. It lets go of all processes.
  TakenProfile take();

  [[nodiscard]] bool is_waiting() const { return follower_.is_waiting(); }
  [[nodiscard]] std::optional<Error> failure() const { return follower_.failure(); }

 private:
  struct Attached {
    std::unique_ptr<PythonProcess> process;
    std::unique_ptr<ProcessSampler> sampler;  // See `sampler_of`.
    bool has_had_sample = false;
  };

  Result<const Target*> attach(Pid pid, bool is_new) override;
  bool detach(Pid pid) override;

  ProcessSampler& sampler_of(Attached& attached);
  Instant prepare_samplers(Instant now);
  void begin();
  void end_delay();
  void begin_period(Instant origin);
  void count_hole(Duration length);
  void tick(Instant now);
  void finish();
  void flush();
  TakenProfile copy_with_open_calls();
  TakenProfile take_with_tables();

  Clock& clock_;
  RecorderOptions options_;
  Attach attach_;

  Profile profile_;
  std::shared_ptr<NativeFrames> native_frames_;
  TagValues tag_values_{profile_.tags};
  CallBook calls_{profile_};
  ProfileSink profile_sink_{profile_, calls_};
  std::unique_ptr<SampleSink> mode_sink_;  // Null if the samples go straight to `profile_sink_`.
  ResidentSink resident_sink_{clock_, profile_.recording};
  std::vector<SampleSink*> sinks_;
  bool has_added_sinks_ = false;
  std::map<Pid, Attached> attached_;
  bool has_attached_ = false;               // Since the last `prepare_samplers`.
  IntegerMap<bool> counted_;                // The processes that have had a sample in this period.
  std::set<std::string> version_warnings_;  // They hold for every period.
  Follower follower_;

  std::optional<TickTimer> timer_;
  bool is_delayed_ = true;  // Until `start_`.
  bool is_finished_ = false;
  Instant start_;
  Instant end_;
  Instant origin_;  // Of this period.
  Instant reached_;
  Instant next_check_;
  Duration covered_{};  // By the ticks of this period.
};

}  // namespace pystack
