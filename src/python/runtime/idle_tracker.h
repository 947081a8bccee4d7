#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "target/target.h"

namespace pystack::python {

// Spares the copies of a thread that the system shows to have had no CPU.
//
// A watch costs the thread a little at each of its turns. So it has one only once copy after copy has shown the same
// stack, and only for as long as that spares any.
class IdleTracker {
 public:
  void before_copy() {
    stamp_ = watch_ ? watch_->stamp() : std::nullopt;
    if (stamp_ != walked_stamp_) walked_stamp_.reset();
  }

  // Whether the thread has had no CPU since before the last copy.
  [[nodiscard]] bool has_slept() const { return stamp_ && watch_->stamp() == stamp_; }

  void note_spared() { copies_ = 0; }

  // After a sample has given the thread's whole stack, and in place of that if it has not.
  void note_stack(Target& target, Pid tid, bool is_as_before);
  void note_no_stack();

 private:
  static constexpr std::uint64_t kFirstPatience = 8;

  void drop_watch();

  std::unique_ptr<SleepWatch> watch_;
  std::optional<std::uint64_t> stamp_;
  std::optional<std::uint64_t> walked_stamp_;  // Of the last whole stack, if the thread has slept ever since.
  std::uint64_t copies_ = 0;                   // In a row: with a watch, all; without, those that showed nothing new.
  std::uint64_t patience_ = kFirstPatience;
};

}  // namespace pystack::python
