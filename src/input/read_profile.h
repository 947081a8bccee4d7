#pragma once

#include <istream>
#include <string>

#include "base/result.h"
#include "profile/profile.h"

namespace pystack {

// Reads a pprof, HTML or collapsed file, gzipped or not, which it tells apart by their content. "-" is stdin.
Result<Profile> read_profile(const std::string& path);

// `name` is for messages.
Result<Profile> read_profile(std::istream& in, const std::string& name);

}  // namespace pystack
