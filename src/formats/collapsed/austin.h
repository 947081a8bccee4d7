#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "profile/profile.h"

namespace pystack::input {

// The metadata in the comment lines of Austin's collapsed format. Austin writes one line per sample, with the
// microseconds since the previous sample in place of a count.
class AustinRun {
 public:
  void take_comment(std::string_view key, std::string_view value);

  // Returns the time field of `metrics`, which is the last word of a line.
  [[nodiscard]] std::string_view time_in(std::string_view metrics) const;

  std::uint64_t count_for(std::uint64_t microseconds);

  void describe(Profile& profile) const;

 private:
  bool is_full_ = false;  // Idle and memory metrics follow the time.
  Mode mode_ = Mode::Wall;
  std::uint64_t interval_ = 0;
  std::uint64_t duration_ = 0;
  double sampled_ = 0;
};

// With --alt-format, Austin writes a line number as a separate frame: `app.py:f;L4`. Rewrites that as `app.py:f:4`,
// using `buffer` for storage. Any other stack is returned unchanged.
std::string_view with_lines_joined(std::string_view stack, std::string& buffer);

}  // namespace pystack::input
