#pragma once

#include <map>
#include <string>

namespace pystack {

// Some lines of one file, by their number, without their line ends.
using Excerpt = std::map<int, std::string>;

// Keyed by `Function::file`. An empty excerpt means that the file has changed since its code was loaded.
using Sources = std::map<std::string, Excerpt>;

}  // namespace pystack
