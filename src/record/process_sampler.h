#pragma once

#include <memory>
#include <span>
#include <vector>

#include "profile/profile.h"
#include "record/cpu_filter.h"
#include "record/options.h"
#include "record/stacks/native_frames.h"
#include "record/stacks/thread_source.h"
#include "record/tags/tag_reader.h"

namespace pystack {

// Makes the samples of one process: it has a source read the stacks, and gives each its weight and its tags.
//
// Where processes are followed by the dozen, most of them sleep most of the time. One that has had no CPU since it was
// last read is not read again: its samples are repeated.
class ProcessSampler {
 public:
  // What the samplers of one recording share.
  struct Context {
    Clock& clock;
    const RecorderOptions& options;
    Profile& profile;  // For its tables, and for the losses that are of no one sample.
    TagValues& tag_values;
    CallBook& calls;
    NativeFrames* native_frames = nullptr;  // Null unless the options ask for those.

    // Whether each Python thread gets a sample with tags at every tick, also where the profile has no use for it.
    bool lists_all_threads = false;
  };

  // It makes a first read, which loads the code of every stack and can take the time of many ticks.
  ProcessSampler(PythonProcess& process, const Context& context);

  // The samples are valid until the next call. Fails once this Python is gone, or is closed to us.
  Read<std::span<const Sample>> sample(const Tick& tick);

 private:
  Read<void> read(const Tick& tick);
  Read<void> read_and_watch(const Tick& tick);
  void repeat(Duration weight);
  void weigh(Duration weight);
  void add_time_outside_tasks(std::size_t first_thread, Duration weight);

  PythonProcess& process_;
  Context context_;
  ThreadSource threads_;
  std::unique_ptr<SampleSource> other_source_;  // Null if the profile is of `threads_`.
  CpuFilter cpu_filter_;
  TagReaders tag_readers_;
  std::vector<Sample> samples_;
  Instant next_exec_check_;

  python::IdleTracker idle_tracker_;
  std::uint64_t digest_ = 0;   // Of `samples_`.
  bool may_repeat_ = false;    // `samples_` stay true for as long as the process sleeps.
  Instant last_read_;          // When it ended.
  Instant read_before_sleep_;  // The `last_read_` before the process last ran.
  Instant asleep_since_;       // The first read after that.
};

}  // namespace pystack
