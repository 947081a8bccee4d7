#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "snapshot/python_process.h"

namespace pystack {

struct Stall {
  enum class Kind : std::uint8_t { EventLoop, Gil };

  Kind kind = Kind::EventLoop;
  Pid pid = 0;
  Pid tid = 0;
  std::string thread_name;
  Instant start;
  Duration length{};
  bool is_over = true;
  StackId stack = kEmptyStack;  // The one that was seen most often.
};

// Notices, from sample to sample of one process, a thread that keeps its event loop or the GIL for too long.
class StallWatch {
 public:
  using Report = std::function<void(const Stall&)>;

  // `period` is the mean time between samples.
  StallWatch(const PythonProcess& process, Duration limit, Duration period, Report report)
      : process_(process), limit_(limit), period_(period), report_(std::move(report)) {}

  // After each sample. It reports the stalls that have ended.
  void observe(Instant now);

  // Reports those that have not.
  void finish();

 private:
  using Mark = std::pair<std::uint64_t, std::uint64_t>;

  // A run of samples in which a thread has not let go.
  struct Hold {
    Mark mark;  // Changes if it has let go in between.
    Instant first, last;
    Stall stall;
    IntegerMap<std::uint32_t> counts;  // By stack.
    bool is_named = false;
  };

  // What a stack has to do with an event loop.
  enum class Role : std::uint8_t { None, Callback, Hub };

  Role role_of(const python::Thread& thread);
  void note(Stall::Kind kind, python::Interpreter& interpreter, const python::Thread& thread, Mark mark, Instant now);
  void end(Hold& hold, bool is_over);

  const PythonProcess& process_;
  Duration limit_;
  Duration period_;
  Report report_;
  IntegerMap<Hold> holds_;    // By the thread state's address plus the kind.
  IntegerMap<Role> roles_;    // By stack.
  IntegerMap<bool> has_hub_;  // By the thread state's id.
};

}  // namespace pystack
