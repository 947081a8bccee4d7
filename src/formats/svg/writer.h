#pragma once

#include <ostream>

#include "profile/profile.h"

namespace pystack {

// Writes a self-contained flame graph with its root at the top. In a browser it can be zoomed and searched.
void write_svg(const Profile& profile, std::ostream& out);

}  // namespace pystack
