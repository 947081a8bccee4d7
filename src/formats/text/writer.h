#pragma once

#include <cstddef>
#include <ostream>

#include "profile/profile.h"

namespace pystack {

// How the profile was recorded, and tables of its functions and threads with at most `rows` each.
void write_tables(const Profile& profile, std::size_t rows, std::ostream& out);

// The same with every row, and a table of lines.
void write_text(const Profile& profile, std::ostream& out);

}  // namespace pystack
