#pragma once

#include <ostream>

#include "profile/profile.h"

namespace pystack {

// Writes one `frame;frame;... COUNT` line for each stack, outermost frame first.
void write_collapsed(const Profile& profile, std::ostream& out);

}  // namespace pystack
