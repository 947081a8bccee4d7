#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/integer_map.h"
#include "profile/profile.h"
#include "record/sinks/sample_sink.h"

namespace pystack::top {

struct ThreadKey {
  Pid pid = 0;
  Pid tid = 0;

  bool operator==(const ThreadKey&) const = default;
};

// A function or a line, as the target names it.
struct Place {
  std::string name;
  std::string location;  // Empty for a marker.
};

Place place_of(const Function& function, int line);

struct ThreadRow {
  ThreadKey key;
  std::string name;
  double gil_share = 0;

  // At the last sample.
  Place innermost;
  State state = State::Unknown;
  std::string request{};  // Its route, job or test.

  // How long it has been in one wait for the GIL, a lock or I/O, or in any wait within a request. Zero if not for long.
  Duration stuck_for{};
  bool must_be_shown = false;  // It is the first that is stuck with its stack.
};

// What the threads did in one interval.
struct Activity {
  std::vector<ThreadRow> threads;  // Those that must be shown, then those that work, that wait, and that are idle.
  std::size_t processes = 0;
  double gil_share = 0;  // Fraction of the time, averaged over the processes.
  bool has_gil = true;   // If false, the shares are of time spent running Python.
};

// Tracks each thread's latest stack and how long it held the GIL, including threads that the mode does not sample.
class ActivitySink final : public SampleSink {
 public:
  void add(const Tick& tick, const PythonProcess& process, std::span<const Sample> samples) override;
  void remove(const PythonProcess& process) override;
  void change_tables(const StackTable& old, StackTable& fresh) override;

  // Ends an interval, and begins the next. `tables` has the stacks and tags of the samples.
  Activity take(const Profile& tables);

 private:
  struct Thread {
    Pid tid;
    TagSetId tags;
    StackId stack;
    State state;
    Instant since;  // When its stack or its state last changed.
  };

  struct Process {
    std::vector<Thread> threads;  // At its last tick.
    Instant now;
    IntegerMap<Duration> held;  // Time holding the GIL, by thread id.
    Duration observed{};
    bool is_gone = false;
  };

  std::map<Pid, Process> processes_;
  std::vector<Thread> earlier_;  // Scratch space for `add`.
  Duration all_observed_{};
  Duration all_held_{};
  bool has_gil_ = true;
};

}  // namespace pystack::top
