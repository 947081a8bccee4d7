#pragma once

#include <string_view>

// The files of this folder. The build defines them: see output/svg.cmake.
namespace pystack {

extern const std::string_view kFlameGraphScript;
extern const std::string_view kFlameGraphStyle;

}  // namespace pystack
