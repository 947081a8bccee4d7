#pragma once

#include <cstdint>

#include "base/integer_map.h"
#include "record/sample.h"

namespace pystack {

// Tells which samples found their thread on a CPU. To ask the kernel costs microseconds a thread, so a thread that has
// been off the CPU for a while, and whose stack has not moved, is asked only in its turn: a few of them at each tick.
class CpuFilter {
 public:
  static constexpr std::size_t kIdleAskedPerTick = 16;

  // `pauses` says that reading a thread may have stopped it for a moment.
  CpuFilter(Target& target, bool pauses) : target_(target), pauses_(pauses) {}

  // Before the samples of a tick. `threads` is how many of them are not suspended tasks.
  void begin_tick(std::size_t threads);

  bool is_on_cpu(const Sample& sample);

 private:
  struct Seen {
    StackId stack = kEmptyStack;
    std::size_t last_active = 0;  // A tick.
    std::size_t last_asked = 0;
    bool is_on_cpu = false;
  };

  Target& target_;
  bool pauses_;
  IntegerMap<Seen> seen_;  // By the thread's id.
  std::size_t turns_ = 1;
  std::size_t tick_ = 0;
  std::size_t position_ = 0;
};

}  // namespace pystack
