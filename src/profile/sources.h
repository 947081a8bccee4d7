#pragma once

#include <map>
#include <string>

namespace pystack {

// Some lines of one file, by their number, without their line ends.
using Excerpt = std::map<int, std::string>;

// By `Function::file`.
using Sources = std::map<std::string, Excerpt>;

}  // namespace pystack
