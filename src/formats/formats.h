#pragma once

#include <ostream>
#include <string>
#include <string_view>

#include "profile/profile.h"

namespace pystack {

struct Format {
  std::string_view name;
  void (*write)(const Profile& profile, std::ostream& out);
  bool has_threads_and_times = false;  // The format separates threads, and shows or saves the timeline.
  bool wants_states = true;            // It saves them, or is written for a reader who also gets the summary.
  bool wants_sources = false;          // It needs a look at the target's source files.
};

// Both return null if no format matches.
const Format* format_named(std::string_view name);
const Format* format_for_path(std::string_view path);

// Includes the leading dot.
std::string_view extension_of(const Format& format);

// For messages: "svg (.svg), collapsed (.collapsed, .folded)".
std::string list_formats();

}  // namespace pystack
