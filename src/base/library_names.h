#pragma once

#include <string_view>

// The top-level names of libraries, for paths that do not say where a file is installed.
namespace pystack {

// Whether `name`.py is a module of the standard library in any CPython from 3.9 on.
bool is_standard_module(std::string_view name);

// Whether `name` is a package of the standard library.
bool is_standard_package(std::string_view name);

// Whether `name` is the top-level package of a widely used distribution.
bool is_well_known_package(std::string_view name);

}  // namespace pystack
