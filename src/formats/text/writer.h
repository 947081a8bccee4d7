#pragma once

#include <cstddef>
#include <ostream>

#include "profile/profile.h"

namespace pystack {

// How the profile was recorded, and tables of its functions and threads with at most `rows` each.
void write_tables(const Profile& profile, std::size_t rows, std::ostream& out);

// Like `write_tables`, with no row limit and an extra table of source lines.
void write_text(const Profile& profile, std::ostream& out);

}  // namespace pystack
