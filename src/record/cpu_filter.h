#pragma once

#include <cstdint>

#include "base/integer_map.h"
#include "snapshot/python_process.h"

namespace pystack {

// Tells which threads are running or runnable. To ask the kernel costs microseconds a thread, so a thread that slept
// at the last tick, and whose stack has not moved, is asked only in its turn: a few of them at each tick.
class CpuFilter {
 public:
  static constexpr std::size_t kSleepersAskedPerTick = 16;

  void begin_tick(const PythonProcess& process);
  bool is_running(const PythonProcess& process, const python::Interpreter& interpreter, const python::Thread& thread);

 private:
  struct Seen {
    StackId stack = kEmptyStack;
    bool running = true;
  };

  IntegerMap<Seen> seen_;  // By the address of the thread state.
  std::size_t turns_ = 1;
  std::size_t tick_ = 0;
  std::size_t position_ = 0;
};

}  // namespace pystack
