#pragma once

#include <string>
#include <vector>

#include "profile/profile.h"

namespace pystack {

// In a pattern, `*` matches any text and `?` matches one byte. docs/reference/commands.md lists what patterns are
// matched against.
struct Filter {
  std::vector<std::string> threads;  // Keep only the threads whose name or id matches one.
  std::vector<std::string> focus;    // Keep only the samples with a function or module that matches one.
  std::vector<std::string> ignore;   // Drop the samples with a function or module that matches one.
  bool hide_imports = false;         // Drop the samples that were taken during an import.
  bool hide_libraries = false;       // Give the time of library frames to the user's code that called them.

  [[nodiscard]] bool empty() const {
    return threads.empty() && focus.empty() && ignore.empty() && !hide_imports && !hide_libraries;
  }
};

Profile filtered(const Profile& profile, const Filter& filter);

}  // namespace pystack
