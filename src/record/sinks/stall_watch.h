#pragma once

#include <functional>
#include <map>
#include <string>

#include "record/sinks/sample_sink.h"

namespace pystack {

struct Stall {
  enum class Kind : std::uint8_t { EventLoop, Gil };

  Kind kind = Kind::EventLoop;
  Pid pid = 0;
  Pid tid = 0;
  std::string thread_name;
  Instant start;
  Duration length{};
  Duration collecting{};  // The part of the length that was spent in the garbage collector.
  bool is_over = true;
  StackId stack = kEmptyStack;  // The one that it had for longest.
};

// Notices, from tick to tick, a thread that keeps its event loop or the GIL for too long.
class StallWatch final : public SampleSink {
 public:
  using Report = std::function<void(const Stall&)>;

  // `period` is the mean time between ticks.
  StallWatch(Duration limit, Duration period, Report report)
      : limit_(limit), period_(period), report_(std::move(report)) {}

  // It reports the stalls that have ended.
  void add(const Tick& tick, const PythonProcess& process, std::span<const Sample> samples) override;

  // It reports those that have not.
  void remove(const PythonProcess& process) override;

  // The stalls that have passed the limit and go on, without their stacks.
  [[nodiscard]] std::vector<Stall> ongoing() const;

  void change_tables(const StackTable& old, StackTable& fresh) override;

 private:
  // Changes if the thread has let go between two ticks.
  using Turn = std::pair<std::uint64_t, std::uint64_t>;

  // A run of ticks in which a thread has not let go.
  struct Hold {
    Turn turn;
    Instant first, last;
    Stall stall;
    Duration sampled{};
    IntegerMap<Duration> times;  // By stack.
    bool is_named = false;
  };

  struct Process {
    IntegerMap<Hold> holds;    // By the thread state's address plus the kind.
    IntegerMap<bool> has_hub;  // By the thread state's id: whether gevent's hub runs in it.
  };

  // What a stack has to do with an event loop.
  enum class Role : std::uint8_t { None, Callback, Hub };

  Role role_of(const Sample& sample);
  void observe(const Tick& tick, const PythonProcess& process, const Sample& sample, Process& state);
  void end(Hold& hold, bool is_over);

  Duration limit_;
  Duration period_;
  Report report_;
  std::map<Pid, Process> processes_;
  IntegerMap<Role> roles_;  // By stack.
};

}  // namespace pystack
