#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "profile/profile.h"

namespace pystack::input {

// What the comments of Austin's collapsed file say. Austin writes each sample on a line of its own, with the
// microseconds since the one before in place of a count.
class AustinRun {
 public:
  void take_comment(std::string_view key, std::string_view value);

  // Of a line's last word, the part that is the time.
  [[nodiscard]] std::string_view time_in(std::string_view metrics) const;

  std::uint64_t count_for(std::uint64_t microseconds);

  void describe(Profile& profile) const;

 private:
  bool is_full_ = false;  // Idleness and memory follow the time.
  Mode mode_ = Mode::Wall;
  std::uint64_t interval_ = 0;
  std::uint64_t duration_ = 0;
  double sampled_ = 0;
};

// With --alt-format, Austin spells a line as a frame of its own: `app.py:f;L4`. Gives `app.py:f:4` in its place, in
// `buffer`. Any other stack is given back as it is.
std::string_view with_lines_joined(std::string_view stack, std::string& buffer);

}  // namespace pystack::input
