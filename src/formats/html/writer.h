#pragma once

#include <ostream>

#include "profile/profile.h"

namespace pystack {

// The report: one file that needs no network, and that holds the whole profile.
void write_html(const Profile& profile, std::ostream& out);

}  // namespace pystack
