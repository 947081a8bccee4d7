#pragma once

#include <functional>
#include <span>
#include <vector>

#include "snapshot/merger.h"
#include "snapshot/python_process.h"

namespace pystack {

// Reads the native and the Python stack of each thread at one instant, in the rounds of `native::Threads`.
class NativeProcess {
 public:
  // A thread's state in one interpreter.
  struct Member {
    Pid tid;
    python::Interpreter* interpreter;
    const python::Thread* state;
  };

  // The target must have a `native_view`.
  NativeProcess(PythonProcess& process, native::Catalog& catalog, bool may_pause)
      : process_(process), threads_(process.target(), *process.target().native_view(), catalog, may_pause) {}

  [[nodiscard]] native::Threads& threads() { return threads_; }

  // As of the last read, sorted by `tid`.
  [[nodiscard]] std::span<const Member> members() const { return members_; }
  [[nodiscard]] std::span<const Member> members_of(Pid tid) const;

  // Reads only the Python stacks. This and `read_round` fail as `PythonProcess::sample` does.
  Read<void> read_python();

  // Pauses at most one thread, and reads its native stack and all Python stacks. Returns true if no thread needs
  // another round. `in_pause` is called during the pause, for each thread state of the paused thread.
  Read<bool> read_round(const std::function<void(const Member&)>& in_pause = {});

  // As `Merger::merge`, for a thread of the last round.
  std::span<const MergedFrame> merge(const native::Threads::Thread* thread, std::span<const Member> members);

 private:
  void list_members();

  PythonProcess& process_;
  native::Threads threads_;
  Merger merger_{threads_.code()};
  std::vector<Member> members_;
  std::vector<const python::Thread*> states_;
};

}  // namespace pystack
