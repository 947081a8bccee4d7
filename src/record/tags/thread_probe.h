#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "base/integer_map.h"
#include "target/target.h"

namespace pystack {

// Tells at each tick what the kernel does with one thread.
//
// To ask the kernel takes microseconds, so a thread that is known to have slept on is not asked about. A `SleepWatch`
// shows that without a system call. But nothing shows that a thread has been woken and waits for a CPU, nor, without a
// watch, that it has gone from one wait to another. So such a thread is asked about in its turn. If that finds a
// change, it is asked about at every tick for a while.
class ThreadProbe {
 public:
  enum class Finding : std::uint8_t {
    OnCpu,
    InQueue,
    Blocked,    // In `wait()`.
    AsBefore,   // Still in the same wait.
    JustWoken,  // From a wait that ended before it could be read.
  };

  // What the thread's Python state shows at this tick.
  struct Evidence {
    bool runs_python;
    bool may_have_moved;
    bool has_turn;  // To be asked about, though nothing shows a change.
  };

  ThreadProbe(Target& target, Pid tid) : target_(target), tid_(tid) {}

  // A watch costs as much as some 30 questions, which does not pay for a thread that soon ends. Among many threads,
  // several fall asleep at each tick, so there it also pays to recognize the waits that they have been in before.
  void start_watch(bool is_one_of_many) {
    watch_ = is_one_of_many ? target_.watch_waits(tid_) : target_.watch_sleep(tid_);
  }

  // Notes the watch's state, so that it is of almost the same instant as the stacks.
  void before_read() {
    const std::optional<std::uint64_t> counter = watch_ ? watch_->run_counter() : std::nullopt;
    has_slept_ = counter && counter == counter_;
    counter_ = counter;
    is_watched_ = watch_ != nullptr;
  }

  // Whether the watch shows that the thread has had no CPU since the last tick.
  [[nodiscard]] bool has_slept() const { return has_slept_; }

  // For a thread whose last tick had no `find`.
  void forget() { last_ = Finding::JustWoken; }

  // In place of `find`, for the many threads that sleep on. False, and does nothing, if that is not known.
  bool sleeps_on(bool has_turn) {
    const bool is_due = ticks_under_suspicion_ > 0 || (has_turn && ticks_asleep_ < kTicksOfLongSleep);
    if (!has_slept_ || last_ != Finding::Blocked || is_due) return false;
    ++ticks_asleep_;
    return true;
  }

  Finding find(Evidence evidence);
  [[nodiscard]] const KernelWait& wait() const { return wait_; }

 private:
  // Beside a sleep this long, the wait for a CPU after it no longer matters.
  static constexpr std::uint64_t kTicksOfLongSleep = 1000;

  Finding find_with_watch(Evidence evidence);
  Finding ask_about_wait(Evidence evidence, bool is_known, std::uint64_t key);
  Finding find_without_watch(Evidence evidence);
  Finding ask_which_cpu(bool runs_python);

  Target& target_;
  Pid tid_;
  std::unique_ptr<SleepWatch> watch_;
  std::optional<std::uint64_t> counter_;
  bool is_watched_ = false;
  bool has_slept_ = false;
  Finding last_ = Finding::JustWoken;  // Never `AsBefore`.
  std::uint32_t ticks_under_suspicion_ = 0;
  std::uint64_t ticks_asleep_ = 0;
  KernelWait wait_;
  IntegerMap<KernelWait> known_waits_;  // By `SleepWatch::wait_key`.
};

}  // namespace pystack
