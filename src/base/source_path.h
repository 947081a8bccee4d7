#pragma once

#include <string_view>

// Whose code a Python file holds, judged by its path alone, since the target may be gone.
namespace pystack {

bool is_in_package(std::string_view file);
bool is_in_standard_library(std::string_view file);

inline bool is_in_library(std::string_view file) { return is_in_package(file) || is_in_standard_library(file); }

// Whether the path ends in these whole components, such as "asyncio/locks.py".
bool is_file(std::string_view file, std::string_view ending);

}  // namespace pystack
