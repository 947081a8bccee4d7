#pragma once

#include <string>

#include "catch.h"
#include "fixtures/fake_host.h"
#include "profile/threads.h"
#include "record/recorder.h"

namespace pystack::test {

// A Recorder at 1,000 Hz on a fake machine. Its one process has a thread in `main`.
struct RecorderLab : FakeHost {
  static constexpr Pid kPid = 100;

  std::map<Pid, FakeThread*> first_threads;
  FakeProcess& python = add_python(kPid, "main");
  RecorderOptions options = default_options();

  FakeProcess& add_python(Pid pid, const std::string& function, Pid parent = 0) {
    FakeProcess& process = processes[pid];
    process.parent = parent;
    FakeThread& thread = process.add_thread();
    process.call(thread, process.add_code(function));
    first_threads[pid] = &thread;
    return process;
  }

  FakeThread& main_thread() { return *first_threads.at(kPid); }

  Recorder& make() {
    return recorder.emplace(*this, clock, options, [this](Pid pid, StackTable& stacks) { return attach(pid, stacks); });
  }

  Recorder& start() {
    REQUIRE(make().follow_running(kPid));
    return *recorder;
  }

  // Samples until that long after the start.
  bool run_to(Duration time) { return recorder->run_until(recorder->start() + time); }

  static RecorderOptions default_options() {
    RecorderOptions chosen;
    chosen.tells_threads_apart = chosen.reads_states = chosen.keep_timeline = true;
    return chosen;
  }

  std::optional<Recorder> recorder;
};

// Of the samples whose innermost function has that name.
inline Tally tally_in(const Profile& profile, const std::string& function) {
  Tally sum;
  profile.for_each([&](SampleKey key, Tally tally) {
    const StackTable& stacks = profile.stacks;
    if (stacks.function(stacks.frame(stacks.innermost(key.stack)).function).name == function) sum += tally;
  });
  return sum;
}

inline double milliseconds_in(const Profile& profile, const std::string& function) {
  return tally_in(profile, function).weight / 1e6;
}

}  // namespace pystack::test
