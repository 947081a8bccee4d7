#pragma once

#include <cstddef>
#include <ostream>
#include <string>
#include <vector>

#include "profile/profile.h"

namespace pystack {

// How the profile was recorded, its `Overview`, and tables of its functions and threads with at most `rows` each.
void write_tables(Profile profile, std::size_t rows, const std::vector<std::string>& group_keys, std::ostream& out);

// Like `write_tables`, with the idle samples, no row limit, and an extra table of source lines.
void write_text(const Profile& profile, std::ostream& out);

}  // namespace pystack
