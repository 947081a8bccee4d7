#pragma once

#include <memory>

#include "python/runtime/runtime.h"
#include "target/host.h"

namespace pystack {

class KnownRuntimes;

// A process in which we have found CPython.
class PythonProcess {
 public:
  // Stacks are interned in `stacks`, which must outlive the process. Whoever attaches to many processes passes the same
  // `known` for all, and so spares their forks the search for Python.
  static Result<std::unique_ptr<PythonProcess>> attach(const ProcessTree& tree, Pid pid, StackTable& stacks,
                                                       KnownRuntimes* known = nullptr);

  PythonProcess(std::unique_ptr<Target> target, const python::FoundRuntime& found, StackTable& stacks)
      : target_(std::move(target)), runtime_(*target_, found, stacks) {}

  [[nodiscard]] Target& target() const { return *target_; }
  [[nodiscard]] const python::Runtime& runtime() const { return runtime_; }

  // Fails unless the target has a `native_view`.
  [[nodiscard]] Result<void> check_unwindable() const;

  // Both bring every stack of `runtime()` up to date, and fail as `Runtime::sample` does.
  // `paused` holds the ids of threads that the caller has stopped.
  Read<void> sample(std::span<const Pid> paused = {}) {
    return runtime_.sample(std::chrono::steady_clock::now(), paused);
  }

  // Only a thread that runs Python can change a Python stack, so only those are paused. Returns false if one of
  // them could not be paused, and was read as it ran. `before_resuming` is called after a sample that succeeded.
  Read<bool> sample_paused(const Target::PausedAction& before_resuming = {});

  // Copies what a sample would, and leaves the stacks as they were. A sample that follows at once is quicker.
  void prefetch() { runtime_.running_threads(std::chrono::steady_clock::now()); }

  // As `Runtime::forget_stacks`.
  void forget_stacks() { runtime_.forget_stacks(); }

  // Calls `visit(interpreter, thread)` for the state of every thread that the process has, oldest first.
  template <class Visit>
  void for_each_thread(Visit visit) const {
    const auto& interpreters = runtime_.interpreters();
    for (auto interpreter = interpreters.rbegin(); interpreter != interpreters.rend(); ++interpreter) {
      const auto& members = (*interpreter)->members();
      for (auto member = members.rbegin(); member != members.rend(); ++member) {
        if (member->thread->tid()) visit(**interpreter, *member->thread);
      }
    }
  }

  // Whether Python may be freeing all its objects, at its end. Its memory then says nothing about the program.
  [[nodiscard]] bool is_tearing_down() const;

  // The name of each thread of that interpreter that has one, by its `ident`.
  [[nodiscard]] IntegerMap<std::string> thread_names(python::Interpreter& interpreter) const;

 private:
  std::unique_ptr<Target> target_;
  python::Runtime runtime_;
};

}  // namespace pystack
