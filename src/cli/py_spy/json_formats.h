#pragma once

#include <ostream>

#include "profile/profile.h"

// These two formats allow many shapes, and scripts that read py-spy's files expect its own.
namespace pystack::cli::py_spy {

// One entry for each sample, in seconds.
void write_speedscope(const Profile& profile, std::ostream& out);

// An array of the events "B" and "E".
void write_chrometrace(const Profile& profile, std::ostream& out);

}  // namespace pystack::cli::py_spy
