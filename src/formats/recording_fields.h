#pragma once

#include <string>
#include <utility>
#include <vector>

#include "profile/profile.h"

namespace pystack {

// Returns a recording as keys and values, without its start and length. pprof saves them as comments and speedscope as
// an object, and `input::read_recording_field` reads them back.
std::vector<std::pair<std::string, std::string>> recording_fields(const Recording& recording);

}  // namespace pystack
