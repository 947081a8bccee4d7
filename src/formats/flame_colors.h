#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "profile/stack_table.h"

namespace pystack {

// Where a function comes from. Each origin has its own family of colours.
enum class Origin : std::uint8_t { User, Package, StandardLibrary, Native, Jit, Marker, Group };

// A Python function is judged by its file's path alone, since the target may be gone.
Origin origin_of(const Function& function);

// A short form of a path for labels: a library's file from its package on ("jinja2/environment.py"), and any other
// file by its name, with its folder if the name is `__init__.py`.
std::string_view short_path(std::string_view file);

std::string_view origin_name(Origin origin);

// `#rrggbb`: the middle of the origin's family.
std::string origin_color(Origin origin);

// `#rrggbb`: a shade of the origin's family that depends only on the name, so that it is the same in every graph.
std::string function_color(const Function& function);

}  // namespace pystack
