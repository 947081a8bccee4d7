#pragma once

#include <ostream>

#include "profile/profile.h"

namespace pystack {

// Writes version 1 of Valgrind's Callgrind format, with the cost of each line and of each call from it.
void write_callgrind(const Profile& profile, std::ostream& out);

}  // namespace pystack
