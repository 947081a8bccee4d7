#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "profile/tag_table.h"

namespace pystack {

// One request, job or test, or one call of a `--focus` function, as far as samples show it.
struct TimedCall {
  using Time = std::chrono::nanoseconds;

  TagId name = 0;             // Such as `route=GET /orders`.
  TagSetId thread = kNoTags;  // None if it has no `start`.
  std::optional<Time> start;  // Since the start of the recording.
  Time length{};
  std::uint64_t count = 1;  // Above one only without a `start`.
  bool is_cut = false;      // It began before the recording or ended after it, and so is longer than `length`.
  bool is_part = false;     // Of an asynchronous request: a job of it in a pool's thread.
};

// The calls of a recording. When there are too many, the shorter half lose their times and threads, and are counted by
// their name and `rounded_length`.
class CallLog {
 public:
  static constexpr std::size_t kCapacity = std::size_t{1} << 17;

  void add(const TimedCall& call);

  [[nodiscard]] const std::vector<TimedCall>& all() const { return calls_; }

  // Calls `change(TimedCall&)` for each call, and drops those for which that returns false.
  template <class Change>
  void rewrite(Change change) {
    std::size_t kept = 0;
    for (TimedCall call : calls_) {
      if (change(call)) calls_[kept++] = call;
    }
    calls_.resize(kept);
  }

 private:
  void fold();

  std::vector<TimedCall> calls_;
  std::size_t folded_ = 0;  // How many had no times after the last `fold`.
};

// Rounded down to two digits, so that calls of about the same length can share a tag.
TimedCall::Time rounded_length(TimedCall::Time length);

// The value of a `duration.` tag, such as "120ms", and its inverse, which gives zero for any other text.
std::string length_tag_value(TimedCall::Time length);
TimedCall::Time length_in_tag(std::string_view value);

}  // namespace pystack
