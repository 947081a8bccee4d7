#pragma once

#include <optional>
#include <vector>

#include "profile/sources.h"
#include "profile/stack_table.h"

namespace pystack {

// One version of a function, as far as its samples show it.
struct FunctionLines {
  struct Line {
    int number = 0;
    std::optional<FunctionId> callee = {};  // The one that has most of the line's time in callees.
  };

  std::vector<Line> sampled;       // In the order of their numbers.
  int first_line = kNoLine;
  const Excerpt* text = nullptr;  // Of its file, if that is known.
};

// For each sampled line of `before`, its number in `after`, or `kNoLine` if it is gone or cannot be found. Lines are
// told by their text, by what they call, and by their distance from the lines around them. No two get the same number.
std::vector<int> match_lines(const FunctionLines& before, const FunctionLines& after);

}  // namespace pystack
