#pragma once

#include <optional>
#include <string>
#include <vector>

#include "profile/profile.h"

namespace pystack {

// `--where KEY=PATTERN` or `KEY!=PATTERN`.
struct TagCondition {
  std::string key;
  std::string pattern;
  bool is_negated = false;
};

// In a pattern, `*` matches any text and `?` matches one byte. docs/reference/commands.md lists what patterns are
// matched against.
struct Filter {
  std::vector<std::string> threads;  // Keep only the threads whose name or id matches one.
  std::vector<std::string> focus;    // Keep only the samples with a function or module that matches one.
  std::vector<std::string> ignore;   // Drop the samples with a function or module that matches one.
  bool hide_imports = false;         // Drop the samples that were taken during an import.
  bool hide_libraries = false;       // Give the time of library frames to the user's code that called them.

  // A sample must fail every negated one, and for each key of the others must meet one.
  std::vector<TagCondition> where{};

  // Keep only the samples in a call that lasted this long: of a `focus` function, or without one, a request.
  std::optional<TimedCall::Time> slower_than{};

  bool blame = false;  // Keep only the waits for the GIL and for locks, each with its holder's stack.

  bool shows_idle = false;  // For `Recording::shows_idle`. It changes no sample.

  [[nodiscard]] bool uses_tags() const { return !where.empty() || slower_than || blame; }
  [[nodiscard]] bool empty() const {
    return threads.empty() && focus.empty() && ignore.empty() && !hide_imports && !hide_libraries && !uses_tags();
  }

  // The keys of the tags that `slower_than` goes by.
  [[nodiscard]] std::vector<std::string> duration_keys() const;
};

Profile filtered(const Profile& profile, const Filter& filter);

// Keeps only that part of the timeline, which must not be empty.
void keep_between(Profile& profile, Timeline::Time from, Timeline::Time until);

}  // namespace pystack
