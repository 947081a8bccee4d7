#pragma once

#include "profile/profile.h"

namespace pystack {

struct Grouping {
  bool by_thread = false;           // Root each stack in its thread, and in its process if there are several.
  bool by_function = false;         // Give every frame the first line of its function.
  std::vector<std::string> keys{};  // Root each stack in a frame `KEY=VALUE` for each, under those of its thread.
  FrameKind kind_of_keys = FrameKind::Group;  // Tables of functions have rows for markers, and none for groups.

  [[nodiscard]] bool empty() const { return !by_thread && !by_function && keys.empty(); }
};

// Returns the same samples, with their stacks rewritten according to `grouping`.
Profile regroup(const Profile& profile, const Grouping& grouping);

}  // namespace pystack
