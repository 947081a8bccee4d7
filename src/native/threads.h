#pragma once

#include <memory>
#include <span>
#include <vector>

#include "native/code_map.h"

namespace pystack::native {

// The native stacks of all the threads of one process.
//
// A thread that has not run keeps its last stack. A blocked thread is unwound from the pc and sp that the kernel
// reports, if those suffice. The other threads need either a pause or a sample by the kernel, to get their registers
// and a copy of their stacks.
//
// Each reading starts with `begin`. With pauses, then repeat rounds of `plan`, `copy` (during the pause) and `unwind`
// until `unwind` returns true. If a round leaves a thread `Fresh`, anything else read from that thread between `plan`
// and `unwind`, such as its Python frames, is consistent with its native stack.
//
// Without pauses, call `unwind_blocked_threads`. A thread that it leaves `Fresh` has not run since `begin`. A kernel's
// sample is of an instant of its own, and the caller must find out what it is consistent with.
class Threads {
 public:
  static constexpr std::size_t kMaxStackSize = 16 << 20;
  static constexpr int kMaxTries = 8;

  enum class State : std::uint8_t {
    Kept,         // It has not run since it was last unwound.
    Due,          // It has run, and must be unwound again.
    Fresh,        // This round has unwound it, and `stack` is valid until the next.
    Unpaused,     // It needed a pause, and could not be given one.
    PauseUnsafe,  // It runs, and a pause could harm it.
    Unstable,     // It or its code changed at every try.
    Ended,
  };

  enum class Sampled : std::uint8_t {
    Unwound,  // `stack` is valid until the next call of any method.
    Useless,  // The sample could not be unwound safely. The next one probably can.
    Pending,  // This and the following are as in `StackSampler::Outcome`.
    InKernel,
    Unavailable,
  };

  struct Thread {
    ThreadStatus status;
    State state = State::Due;
    bool is_wanted = true;  // The caller may clear this before `plan`.
    NativeStack stack;

   private:
    friend class Threads;

    std::uint64_t unwound_at_ = 0;  // `status.progress` at the last unwind. 0 if that stack must not be reused.
    int tries_ = 0;
    bool is_planned_ = false;
    bool needs_pause_ = false;
    bool only_if_running_ = false;
    const StackCopy* copy_ = nullptr;  // Only if it was paused in this round.
    cpu::Registers registers_;

    // What to copy: up to the stack's top if that is known, else `window_` bytes, and the area around `other_stack_`.
    Address top_ = 0;
    std::size_t window_ = 0;
    Address other_stack_ = 0;

    // The registers from one pause of a blocked thread are reused as long as its innermost frames hash to `shape_`.
    std::uint64_t shape_ = 0;
    std::optional<cpu::Registers> blocked_registers_;

    std::uint64_t requested_under_ = 0;  // `CodeMap::version` when the kernel was asked for a sample.

    // For a stack that is deeper than the kernel's samples: the stack pointer of the last one, and a copy from there on
    // that was made just before the request.
    Address deep_sp_ = 0;
    std::unique_ptr<StackCopy> before_request_;
  };

  Threads(Target& target, NativeView& view, Catalog& catalog, bool may_pause)
      : target_(target), view_(view), code_(target, view, catalog), may_pause_(may_pause) {}

  [[nodiscard]] NativeView& view() const { return view_; }
  [[nodiscard]] CodeMap& code() { return code_; }

  // By rising id.
  [[nodiscard]] std::span<Thread> all() { return threads_; }
  [[nodiscard]] Thread* find(Pid tid);

  // Whether this thread was the last to be paused. Such a thread's state is checked again just before the pause,
  // whatever `begin` saw. Otherwise samples would be biased: work that ends before the pause would be lost, and work
  // that starts by then would not be counted.
  [[nodiscard]] bool is_watched(const Thread& thread) const { return thread.status.tid == watched_; }

  // Starts a sample. `with_runnable` is passed to `NativeView::poll_threads`.
  void begin(bool with_runnable);

  // The threads to pause. If more than `most` need it, the others wait for later rounds.
  const std::vector<Pid>& plan(std::size_t most);
  void warm_cache();  // Copies the stacks just before the pause, so that `copy` finds them in our CPU's cache.
  const std::vector<Pid>& confirm();  // Call next. Returns the threads of `plan` that still need the pause.
  void copy(std::span<const Pid> stopped);
  bool unwind();

  // Schedules the thread for the next round again. Returns false if it has used up its tries.
  static bool retake(Thread& thread);

  // For a thread that is `Fresh`, but does not fit what the caller read before `begin`. It becomes `Unstable`.
  static void distrust(Thread& thread);

  // Leaves each wanted thread that was `Due` in another state: `Unpaused` if it runs, and `Unstable` if it has woken.
  void unwind_blocked_threads();

  // As in `StackSampler`, which the view must have.
  bool request_sample(Thread& thread);
  Sampled take_sample(Thread& thread);
  [[nodiscard]] const StackCopy& sampled_copy() const { return unpaused_copy_; }  // Of the last `take_sample`.

 private:
  void copy_stack(const Thread& thread, Address sp, StackCopy& copy, std::size_t below_sp = cpu::kRedZone);
  static bool widen(Thread& thread, const StackCopy& copy);
  State unwind_blocked(Thread& thread);
  State unwind_paused(Thread& thread);
  bool unwind_beyond(Thread& thread, const StackSample& sample);
  bool has_current_code(const NativeStack& stack, std::uint64_t version);
  State conclude(Thread& thread, const StackCopy& copy);

  Target& target_;
  NativeView& view_;
  CodeMap code_;
  bool may_pause_;
  std::vector<Thread> threads_;
  std::vector<Pid> to_pause_;
  std::vector<StackCopy> copies_;
  StackCopy unpaused_copy_;
  NativeStack other_unwind_;
  Pid watched_ = 0;
  bool is_first_round_ = true;
  std::uint64_t copied_under_ = 0;  // `CodeMap::version` at the start of this round.
};

}  // namespace pystack::native
