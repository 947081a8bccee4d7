#pragma once

#include <string>
#include <vector>

#include "profile/threads.h"

// The patterns of a `Filter`.
namespace pystack {

// Indexed by FunctionId: whether any pattern matches the function's name, module or file.
std::vector<bool> matching_functions(const std::vector<std::string>& patterns, const StackTable& stacks);

// Whether the pattern matches the function by its name, with or without its module.
bool names_function(const std::string& pattern, const Function& function);

// Whether the pattern matches the whole text as it is displayed.
bool matches_text(const std::string& pattern, std::string_view text);

// Whether any pattern matches the thread's name or id.
bool matches_thread(const std::vector<std::string>& patterns, const ProfiledThread& thread);

}  // namespace pystack
