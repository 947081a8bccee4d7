#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/collapsed/frame.h"
#include "formats/read_profile.h"
#include "formats/reading/refusal.h"

namespace pystack::input {

// Distinguishes stacks from the lines that people and spreadsheets add to a collapsed file. A header has no count, as
// in `stack count`. A title ends in a number, as in `Profile of run 2026`, and so could also be a stack of one frame.
class CollapsedTitles {
 public:
  struct Line {
    std::string_view text;
    std::uint64_t number = 0;
    std::uint64_t stacks_before = 0;
  };

  // Accepts a line without a count as a header, or throws a Refusal if it cannot be one.
  void take_header(const Line& line);

  // Defers a line with a count if it may be a title, which can be decided only after the whole file is read.
  bool hold_back(const Line& line, std::string_view stack);

  // To be called for each distinct frame of the stacks.
  void note_frame(std::string_view text, const CollapsedFrame& frame);

  // Call at the end of the file. Returns the deferred lines that turned out to be stacks.
  std::vector<Line> settle(std::uint64_t stacks, const std::function<bool(std::string_view)>& is_known_frame,
                           Warnings& warnings) const;

 private:
  struct Kept {
    std::string text;
    std::uint64_t number = 0;
    std::uint64_t stacks_before = 0;
  };

  [[nodiscard]] bool is_title(const Kept& line, std::uint64_t stacks) const;

  std::vector<Kept> headers_;
  std::vector<Kept> held_back_;
  bool has_bare_names_ = false;
  bool has_names_with_blanks_ = false;
};

// A Refusal about a line other than the one being read.
struct LineRefusal : Refusal {
  LineRefusal(std::uint64_t line_number, const std::string& why) : Refusal(why), line(line_number) {}

  std::uint64_t line;
};

}  // namespace pystack::input
