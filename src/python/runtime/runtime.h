#pragma once

#include <memory>
#include <span>
#include <vector>

#include "profile/stack_table.h"
#include "python/runtime/find_runtime.h"
#include "python/runtime/interpreter.h"
#include "target/mirror.h"

namespace pystack::python {

// The CPython in one process: its interpreters, and through them the stacks of all its threads.
class Runtime {
 public:
  static constexpr std::size_t kMaxInterpreters = 1 << 14;

  Runtime(Target& target, const FoundRuntime& found, StackTable& stacks);
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;
  ~Runtime() = default;

  [[nodiscard]] const Version& version() const { return layout_.version; }

  // Newest first. Empty once Python has shut down.
  [[nodiscard]] const std::vector<std::unique_ptr<Interpreter>>& interpreters() const { return interpreters_; }

  // Brings every stack up to date. `paused` holds the ids of threads that are stopped. Fails with ProcessGone
  // or Denied, or with Unmapped if the runtime is no longer there, as after an exec.
  Read<void> sample(Instant now, std::span<const Pid> paused = {});

  // The ids of the threads that run Python now. Stacks are left as they were.
  Read<std::vector<Pid>> running_threads(Instant now);

  // Drops all that holds an id of the table of stacks, so that the table may be emptied. The next sample reads it anew.
  void forget_stacks() { interpreters_.clear(); }

 private:
  template <class Step>
  Read<void> each_interpreter(Instant now, Step step);

  Address address_;
  Layout layout_;
  StackTable& stacks_;
  PageCache pages_;
  Objects objects_;
  Mirror memory_;
  Batch batch_;
  Instant next_listing_;
  std::vector<std::unique_ptr<Interpreter>> interpreters_;
};

}  // namespace pystack::python
