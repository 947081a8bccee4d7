#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "profile/stack_table.h"
#include "python/runtime/find_runtime.h"
#include "python/runtime/interpreter.h"
#include "python/runtime/shutdown_tracker.h"
#include "target/mirror.h"

namespace pystack::python {

// The thread that has shut Python down and deleted its own `PyThreadState`, while the process has yet to exit.
struct ExitingThread {
  Pid tid = 0;
  std::uint64_t ident = 0;      // As in its `ThreadState`. 0 if that was never seen.
  StackId stack = kEmptyStack;  // `<shutdown>` alone.
};

// The `_PyRuntimeState` of one process: its interpreters, and through them the stacks of all its threads.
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

  // Only for `python` itself. What a program that embeds Python does after `Py_FinalizeEx` is its own work.
  [[nodiscard]] const std::optional<ExitingThread>& exiting_thread() const { return exiting_thread_; }

  // Brings every stack up to date. `paused` holds the ids of threads that are stopped. Fails with ProcessGone
  // or Denied, or with Unmapped if the runtime is no longer there, as after an exec.
  Read<void> sample(Instant now, std::span<const Pid> paused = {});

  // The ids of the threads that run Python now. Stacks are left as they were.
  Read<std::vector<Pid>> running_threads(Instant now);

  // Counts the calls of the last two.
  [[nodiscard]] std::uint64_t revision() const { return revision_; }

  // Whether, since that revision, only the threads that are `is_in_batch` can have changed.
  [[nodiscard]] bool has_changed_only_batch(std::uint64_t since) const {
    return revision_ == since + 1 && last_marked_ < since;
  }

  // Drops all that holds an id of the table of stacks, so that the table may be emptied. The next sample reads it anew.
  void forget_stacks() { interpreters_.clear(); }

 private:
  template <class Step>
  Read<void> each_interpreter(Instant now, Step step);
  void mark_shutdown();

  Address address_;
  Layout layout_;
  StackTable& stacks_;
  PageCache pages_;
  Objects objects_;
  Mirror memory_;
  Batch batch_;
  Instant next_listing_;
  std::vector<std::unique_ptr<Interpreter>> interpreters_;

  std::uint64_t revision_ = 0;
  std::uint64_t last_marked_ = 0;  // The last revision with `<GC>` or `<shutdown>`, which any thread may get.

  bool is_standalone_;
  ShutdownTracker shutdown_tracker_;
  Address shutdown_state_ = 0;  // The thread state whose stack has the marker `<shutdown>`.
  ExitingThread main_thread_;   // Kept for the time after its thread state is gone.
  std::optional<ExitingThread> exiting_thread_;
};

}  // namespace pystack::python
