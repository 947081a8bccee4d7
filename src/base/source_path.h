#pragma once

#include <string>
#include <string_view>

// Whose code a Python file holds, judged by its path alone, since the target may be gone. A profile of any
// system can be read on any other, so both `/` and `\` separate components.
namespace pystack {

// Whether the path begins at a package or a module, as py-spy shortens paths: "json/encoder.py". For such a path, only
// the first component can tell whether the file is a library's.
bool is_short_path(std::string_view file);

bool is_in_package(std::string_view file);
bool is_in_standard_library(std::string_view file);

// A script that an installer has put into `bin`, or code that a library has generated under a name such as
// "<attrs generated methods>". "<string>" is not among them, since it is also the name of a `python -c` program.
bool is_launcher_or_generated(std::string_view file);

inline bool is_in_library(std::string_view file) {
  return is_in_package(file) || is_in_standard_library(file) || is_launcher_or_generated(file);
}

// Whether the path ends in these whole components, such as "asyncio/locks.py".
bool is_file(std::string_view file, std::string_view ending);

// Whether one of the folders in the path has this name.
bool is_in_folder(std::string_view file, std::string_view folder);

// The last component. In a path that starts with a slash, a backslash is part of a name or of an escape.
std::string_view base_name(std::string_view file);

// For a library's file, the path relative to its entry of `sys.path`: "asyncio/tasks.py". For any other file, the whole
// path.
std::string_view import_path(std::string_view file);

std::string with_slashes(std::string_view file);

}  // namespace pystack
