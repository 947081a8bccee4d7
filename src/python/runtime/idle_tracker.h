#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "target/target.h"

namespace pystack::python {

// Shows that a thread has had no CPU since its last copy, so that it need not be copied again. With
// `Target::kAllThreads` for a thread's id, it does the same for a whole process.
//
// The `SleepWatch` behind this costs the thread a little at each context switch. So a thread gets one only after many
// copies in a row have shown the same stack, and loses it when it no longer saves any copies.
class IdleTracker {
 public:
  void before_copy() {
    stamp_ = watch_ ? watch_->run_counter() : std::nullopt;
    if (stamp_ != walked_stamp_) walked_stamp_.reset();
  }

  // Whether the thread has had no CPU since before the last copy.
  [[nodiscard]] bool has_slept() const { return stamp_ && watch_->run_counter() == stamp_; }

  // After `before_copy`: whether the thread has had no CPU since before the previous whole stack either.
  [[nodiscard]] bool repeats_copy() const { return walked_stamp_.has_value(); }

  void note_skipped() {
    copies_ = 0;
    ++skips_;
  }

  // One of these follows each copy: the first if the copy gave the thread's whole stack, and otherwise the second.
  void note_stack(Target& target, Pid tid, bool is_as_before);
  void note_no_stack();

 private:
  static constexpr std::uint64_t kFirstThreshold = 8;

  void drop_watch();

  std::unique_ptr<SleepWatch> watch_;
  std::optional<std::uint64_t> stamp_;         // The watch's stamp just before the last copy.
  std::optional<std::uint64_t> walked_stamp_;  // The stamp of the last whole stack, if the thread has slept since.
  std::uint64_t copies_ = 0;                   // In a row. Without a watch, only those that showed the same stack.
  std::uint64_t skips_ = 0;                    // The copies that this watch has saved.

  // The `copies_` at which a watch starts. It rises with each watch that saves little.
  std::uint64_t watch_threshold_ = kFirstThreshold;
};

}  // namespace pystack::python
