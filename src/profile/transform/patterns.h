#pragma once

#include <string>
#include <vector>

#include "profile/threads.h"

// The patterns of a `Filter`.
namespace pystack {

// Indexed by FunctionId: whether any pattern matches the function's name, module or file.
std::vector<bool> matching_functions(const std::vector<std::string>& patterns, const StackTable& stacks);

// Whether any pattern matches the thread's name or id.
bool matches_thread(const std::vector<std::string>& patterns, const ProfiledThread& thread);

}  // namespace pystack
