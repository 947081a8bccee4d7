#pragma once

#include <functional>
#include <random>
#include <span>
#include <vector>

#include "snapshot/merger.h"
#include "snapshot/python_process.h"
#include "snapshot/sample_matcher.h"
#include "target/budget.h"

namespace pystack {

// Reads the native and the Python stack of each thread, with pauses or without.
class NativeProcess {
 public:
  // A thread's state in one interpreter.
  struct Member {
    Pid tid;
    python::Interpreter* interpreter;
    const python::Thread* state;
  };

  // The target must have a `native_view`. `hides_instructions` is as in `Merger`.
  NativeProcess(PythonProcess& process, native::Catalog& catalog, Pausing pausing, bool hides_instructions);

  // Whether such a process would pause the running threads of that target.
  static bool pauses(Target& target, Pausing pausing);
  [[nodiscard]] bool pauses() const { return pauses_; }

  [[nodiscard]] native::Threads& threads() { return threads_; }

  // As of the last read, sorted by `tid`.
  [[nodiscard]] std::span<const Member> members() const { return members_; }
  [[nodiscard]] std::span<const Member> members_of(Pid tid) const;

  // Reads only the Python stacks. This and `read_round` fail as `PythonProcess::sample` does.
  Read<void> read_python();

  // With pauses, after `threads().begin`. Pauses at most one thread, and reads its native stack and all Python stacks.
  // Returns true if no thread needs another round. `in_pause` is called during the pause, for each thread state of the
  // paused thread.
  Read<bool> read_round(const std::function<void(const Member&)>& in_pause = {});

  // Without pauses, after `read_python` and then `threads().begin`. Finds the native frames for those Python stacks. A
  // running thread is sampled only now and then, or if its stack lacks some. With `samples_all`, each one is.
  void read_native(Instant now, bool samples_all = false);

  // Whether another `read_python` and `read_native` may find frames for this thread that `merge` now lacks.
  bool may_improve(const native::Threads::Thread& thread);

  // As `Merger::merge`, for a thread of the last round or the last `read_native`.
  std::span<const MergedFrame> merge(const native::Threads::Thread* thread, std::span<const Member> members);

 private:
  using Thread = native::Threads::Thread;
  using Sampled = native::Threads::Sampled;

  struct Sampling {
    Sampled last = Sampled::Pending;
    bool has_no_cpu = false;  // The last request has not been met.
    bool was_in_kernel = false;
    std::uint64_t blocked_at = 0;  // `ThreadStatus::progress` when it was last unwound as a blocked thread.
    Instant extra_paid_until;      // Limits the samples that are asked for because frames are missing.
  };

  void list_members();
  bool list_states(const Thread* thread, std::span<const Member> members);
  void select(const Thread& thread);
  Sampling& sampling_of(const Thread& thread) { return sampling_[static_cast<std::uint64_t>(thread.status.tid)]; }
  void take_sample(Thread& thread, bool is_late);
  bool may_take_extra(const Thread& thread, Instant now);
  void sample_due_threads(bool is_urgent);
  void forget_ended_threads();
  bool was_blocked_at_read(const Thread& thread);
  const char* marker_of(const Thread& thread);

  PythonProcess& process_;
  bool pauses_;
  native::Threads threads_;
  Merger merger_;
  std::vector<Member> members_;
  std::vector<const python::Thread*> states_;

  StackSampler* sampler_ = nullptr;  // Null unless running threads are sampled by the kernel.
  SampleMatcher matcher_{process_.target(), merger_};
  IntegerMap<Sampling> sampling_;  // By thread id.
  std::vector<Thread*> due_;
  Budget budget_;
  Instant last_read_;
  std::minstd_rand random_{std::random_device()()};
};

}  // namespace pystack
