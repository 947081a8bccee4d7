#pragma once

#include <span>
#include <vector>

#include "native/code_map.h"

namespace pystack::native {

// The native stacks of all the threads of one process.
//
// A thread that has not run keeps its stack. One that is blocked is unwound from the two registers that the kernel
// tells, if they suffice. Only the others are paused, for their registers and a copy of their stacks.
//
// One sample is `begin`, then rounds of `plan`, `copy` during the pause, and `unwind`, until that gives true. What else
// is read of a thread between `plan` and `unwind` is of the same instant as a stack that this round made fresh.
class Threads {
 public:
  static constexpr std::size_t kMaxStackSize = 16 << 20;
  static constexpr int kMaxTries = 8;

  enum class State : std::uint8_t {
    Kept,      // It has not run since it was last fresh.
    Due,       // It has.
    Fresh,     // This round has unwound it, and `stack` is valid until the next.
    Unpaused,  // It needed a pause, and could not be given one.
    Spared,    // It runs, and a pause could harm it.
    Restless,  // It or its code changed at every try.
    Ended,
  };

  struct Thread {
    ThreadStatus status;
    State state = State::Due;
    bool is_wanted = true;  // The caller may clear this before `plan`.
    NativeStack stack;

   private:
    friend class Threads;

    std::uint64_t unwound_at_ = 0;  // As `status.progress`. 0 if the stack is not worth keeping.
    int tries_ = 0;
    bool is_planned_ = false;
    bool needs_pause_ = false;
    bool only_if_running_ = false;
    const StackCopy* copy_ = nullptr;  // Only if it was paused in this round.
    cpu::Registers registers_;

    // How much to copy.
    Address top_ = 0;
    std::size_t window_ = 0;
    Address other_stack_ = 0;

    // A pause for a blocked thread's registers serves for as long as its innermost frames are the same.
    std::uint64_t shape_ = 0;
    std::optional<cpu::Registers> blocked_registers_;
  };

  Threads(Target& target, NativeView& view, Catalog& catalog, bool may_pause)
      : target_(target), view_(view), code_(target, view, catalog), may_pause_(may_pause) {}

  [[nodiscard]] NativeView& view() const { return view_; }
  [[nodiscard]] CodeMap& code() { return code_; }

  // By rising id.
  [[nodiscard]] std::span<Thread> all() { return threads_; }
  [[nodiscard]] Thread* find(Pid tid);

  // The thread that was paused last. It is judged as it is at the time of a pause, whatever `begin` saw of it: else
  // work that ends before the pause would be lost, and none gained that starts by then.
  [[nodiscard]] bool is_watched(const Thread& thread) const { return thread.status.tid == watched_; }

  // As `NativeView::survey`.
  void begin(bool with_runnable);

  // The threads to pause. If more than `most` need it, the others wait for later rounds.
  const std::vector<Pid>& plan(std::size_t most);
  void rehearse();  // Just before the pause, to have the copy find most of its bytes in our CPU's cache.
  const std::vector<Pid>& confirm();  // After that. Those of `plan` that still need the pause.
  void copy(std::span<const Pid> stopped);
  bool unwind();

  // Has the next round take the thread again. False if it has had all its tries.
  static bool retake(Thread& thread);

 private:
  void copy_stack(const Thread& thread, Address sp, StackCopy& copy);
  static bool widen(Thread& thread, const StackCopy& copy);
  State unwind_blocked(Thread& thread);
  State unwind_paused(Thread& thread);
  State conclude(Thread& thread, const StackCopy& copy);

  Target& target_;
  NativeView& view_;
  CodeMap code_;
  bool may_pause_;
  std::vector<Thread> threads_;
  std::vector<Pid> to_pause_;
  std::vector<StackCopy> copies_;
  StackCopy blocked_copy_;
  Pid watched_ = 0;
  bool is_first_round_ = true;
  std::uint64_t copied_under_ = 0;  // The map's version.
};

}  // namespace pystack::native
