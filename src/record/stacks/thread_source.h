#pragma once

#include "profile/profile.h"
#include "record/stacks/sample_source.h"
#include "snapshot/python_process.h"

namespace pystack {

// Brings the Python stacks of the process up to date, in a pause if `blocking`. `then` is called right after that, and
// before the pause ends. A pause that was not possible is counted in `recording`.
Read<void> read_python_stacks(PythonProcess& process, bool blocking, Recording& recording,
                              const Target::PausedAction& then = {});

// One sample for each thread that has a `PyThreadState`.
class ThreadSource {
 public:
  ThreadSource(PythonProcess& process, bool blocking, Profile& profile)
      : process_(process), blocking_(blocking), profile_(profile) {}

  // As `SampleSource::read`, but `samples` holds those of the last call, and is brought up to date. A sample that stays
  // keeps its tags and its weight.
  Read<void> read(std::vector<Sample>& samples);

  // Appends the samples without reading, after another source has read the process.
  void list(std::vector<Sample>& samples);

 private:
  bool update(std::vector<Sample>& samples) const;
  void join_interpreters(std::vector<Sample>& samples, std::size_t first);

  PythonProcess& process_;
  bool blocking_;
  Profile& profile_;
  Pid main_thread_ = process_.target().main_thread();
  std::uint64_t revision_ = 0;  // Of the runtime, at the last `read`.
  IntegerMap<StackId> joined_;  // By the outer and the inner stack.
};

}  // namespace pystack
