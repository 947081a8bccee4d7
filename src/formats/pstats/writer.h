#pragma once

#include <ostream>

#include "profile/profile.h"

namespace pystack {

// Writes what `pstats.Stats` reads. A count of calls is a count of samples.
void write_pstats(const Profile& profile, std::ostream& out);

}  // namespace pystack
