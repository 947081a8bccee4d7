#pragma once

#include <string>
#include <vector>

#include "profile/threads.h"

// The patterns of a `Filter`.
namespace pystack {

// By FunctionId: whether one of them matches its name, its module or its file.
std::vector<bool> matching_functions(const std::vector<std::string>& patterns, const StackTable& stacks);

// Whether one of them matches its name or its id.
bool matches_thread(const std::vector<std::string>& patterns, const ProfiledThread& thread);

}  // namespace pystack
