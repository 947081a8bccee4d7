#pragma once

#include <string_view>

// The top-level names of libraries, for paths that do not say where a file is installed.
namespace pystack {

// A single file of the standard library of some CPython from 3.9 on, without its ".py".
bool is_standard_module(std::string_view name);

// A folder of the standard library.
bool is_standard_package(std::string_view name);

// A folder that a widely used distribution installs.
bool is_well_known_package(std::string_view name);

}  // namespace pystack
