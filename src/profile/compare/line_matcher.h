#pragma once

#include <set>
#include <vector>

#include "profile/sources.h"
#include "profile/stack_table.h"

namespace pystack {

// One version of a function, as far as its samples show it.
struct FunctionLines {
  struct Line {
    int number = 0;
    std::set<FunctionId> callees = {};
    bool is_major = false;  // It has too much of the function's time to be missed by chance.
  };

  std::vector<Line> sampled;  // In the order of their numbers.
  int first_line = kNoLine;
  const Excerpt* text = nullptr;  // Of its file, if that is known.
};

// For each sampled line of `before`, its number in `after`, or `kNoLine` if it is gone or cannot be found. Lines are
// told by their text, by what they call, and by their distance from the lines around them. No two get the same number.
std::vector<int> match_lines(const FunctionLines& before, const FunctionLines& after);

// Whether the function has been edited, as far as its lines' distances show, and there is no text to match them by.
bool is_guess(const FunctionLines& before, const FunctionLines& after);

}  // namespace pystack
