#pragma once

#include <string>
#include <vector>

#include "profile/profile.h"

namespace pystack {

// What a profile says before any table of functions. Each part is a list of lines that are safe for a terminal, and is
// empty if the profile has nothing for it.
struct Overview {
  using Lines = std::vector<std::string>;

  Lines causes;               // Sentences on where waiting dominates.
  Lines states;               // One line with the share of each state.
  std::vector<Lines> tables;  // Routes, jobs, tests, `--focus` functions and `--group` keys. Each has a heading.
  Lines notes;                // On how to read those.
  Lines users_lines;          // A table, with its heading.

  Overview() = default;

  // `profile` is as from `without_idle`. A table has at most `rows` rows.
  Overview(const Profile& profile, std::size_t rows, const std::vector<std::string>& group_keys);

  // All of it, with an empty line after each part.
  [[nodiscard]] std::string text() const;
};

// A sentence on the samples that `without_idle` has dropped, from one recording or two. Empty if there are none.
std::string describe_idle(const Recording& recording, const Recording& other = {});

}  // namespace pystack
