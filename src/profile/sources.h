#pragma once

#include <map>
#include <string>

namespace pystack {

// Some lines of one file, by their number, without their line ends.
using Excerpt = std::map<int, std::string>;

// By `Function::file`. An empty excerpt stands for a file that has changed since its code was loaded.
using Sources = std::map<std::string, Excerpt>;

}  // namespace pystack
