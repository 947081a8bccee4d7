#pragma once

#include <istream>
#include <string>
#include <vector>

#include "base/result.h"
#include "profile/profile.h"

namespace pystack {

// What a reader left out of a file, or had to choose, in sentences for the user.
using Warnings = std::vector<std::string>;

// Reads a pprof, HTML, speedscope, pstats or collapsed file, gzipped or not, which it tells apart by their content. "-"
// is stdin.
Result<Profile> read_profile(const std::string& path, Warnings* warnings = nullptr);

// `name` is for messages.
Result<Profile> read_profile(std::istream& in, const std::string& name, Warnings* warnings = nullptr);

// The content of another kind of file, unpacked if it is gzipped, and in UTF-8 if it is in UTF-16. "-" is stdin.
Result<std::string> read_text(const std::string& path);

}  // namespace pystack
