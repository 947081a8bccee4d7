#pragma once

#include "profile/profile.h"

namespace pystack {

struct Grouping {
  bool by_thread = false;    // Root each stack in its thread, and in its process if there are several.
  bool by_function = false;  // Give every frame the first line of its function.
};

// Returns the same samples, with their stacks rewritten according to `grouping`.
Profile regroup(const Profile& profile, Grouping grouping);

}  // namespace pystack
