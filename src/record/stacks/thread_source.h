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
class ThreadSource final : public SampleSource {
 public:
  ThreadSource(PythonProcess& process, bool blocking, Profile& profile)
      : process_(process), blocking_(blocking), profile_(profile) {}

  Read<void> read(Instant now, std::vector<Sample>& samples) override;

  // The same without reading, after another source has read the process.
  void list(std::vector<Sample>& samples);

 private:
  void join_interpreters(std::vector<Sample>& samples, std::size_t first);

  PythonProcess& process_;
  bool blocking_;
  Profile& profile_;
  IntegerMap<StackId> joined_;  // By the outer and the inner stack.
};

}  // namespace pystack
