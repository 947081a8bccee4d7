#pragma once

#include <string>

#include "base/result.h"
#include "base/secrets.h"
#include "profile/profile.h"
#include "profile/transform/filter.h"
#include "profile/transform/regroup.h"

namespace pystack::cli {

// Reads a file for `report` or `diff`, and prints any warnings about it. `filter` is not applied, only checked for
// whether it can work on this file.
Result<Profile> read_input(const std::string& path, const Filter& filter, const Grouping& grouping, Secrets secrets);

// For files that do not say what was profiled: their names. Empty for stdin.
std::string title_for(const std::vector<std::string>& paths);

}  // namespace pystack::cli
