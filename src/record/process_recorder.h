#pragma once

#include <memory>
#include <vector>

#include "profile/profile.h"
#include "record/cpu_filter.h"
#include "record/native_recorder.h"
#include "record/options.h"
#include "record/task_stacks.h"
#include "record/thread_roster.h"
#include "snapshot/python_process.h"

namespace pystack {

// Samples one process into a profile.
class ProcessRecorder {
 public:
  // `native_frames` is null unless the options ask for those.
  ProcessRecorder(std::unique_ptr<PythonProcess> process, const SamplerOptions& options, Profile& profile,
                  NativeFrames* native_frames);

  [[nodiscard]] Target& target() const { return process_->target(); }

  // Takes one sample. Fails once this Python is gone, or is closed to us.
  Read<void> tick(const Clock& clock, Instant now);

  // After the last tick.
  void finish();

 private:
  struct Sample {
    const python::Thread* thread;
    StackId stack;
    bool wanted;
  };

  [[nodiscard]] bool has_ended(const python::Thread& thread) const {
    return target().has_ended(thread.tid().value_or(0));
  }
  bool is_wanted(const python::Interpreter& interpreter, const python::Thread& thread);
  void join_interpreters();
  void count(const Sample& sample);
  void count(const NativeSample& sample);
  void note_quality(python::Quality quality);
  void count_threads();
  void count_tasks(const Clock& clock, Instant now);

  std::unique_ptr<PythonProcess> process_;
  const SamplerOptions& options_;
  Profile& profile_;
  CpuFilter cpu_filter_;
  ThreadRoster roster_;
  TaskStacks task_stacks_;
  std::optional<NativeRecorder> native_;
  std::optional<StallWatch> stall_watch_;
  std::vector<Sample> samples_;
  IntegerMap<std::size_t> sample_of_thread_;
  IntegerMap<StackId> joined_;  // By the outer and the inner stack.
  Instant next_check_;
};

}  // namespace pystack
