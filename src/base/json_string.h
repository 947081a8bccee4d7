#pragma once

#include <string>
#include <string_view>

namespace pystack {

// A name from the target as a JSON string, in ASCII. A lone surrogate stays one, as in Python's `json.dumps`.
std::string json_string(std::string_view text);

// The same of its `printable` form, for programs that show names as they are, some of them in a terminal.
std::string json_name(std::string_view text);

}  // namespace pystack
