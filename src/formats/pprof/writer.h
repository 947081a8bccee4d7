#pragma once

#include <ostream>
#include <string>

#include "profile/profile.h"

namespace pystack {

// Writes gzipped pprof, which holds all of a profile but its sources. A function's id is its FunctionId + 1.
void write_pprof(const Profile& profile, std::ostream& out);

// Like `write_pprof`, and returns the size before compression.
std::size_t write_and_measure_pprof(const Profile& profile, std::ostream& out);

// Returns the pprof bytes with the sources included, for the HTML report.
std::string pprof_with_sources(const Profile& profile);

}  // namespace pystack
