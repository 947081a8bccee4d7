#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/address.h"
#include "base/result.h"

namespace pystack::platform {

// Splits NUL-terminated arguments, and returns the first `at_most`. Empty ones at the end are padding, and are dropped.
std::vector<std::string> split_arguments(std::string_view bytes, std::size_t at_most = SIZE_MAX);

// As `ProcessTree::matching`, among these processes. `parent_of` gives 0 for one that has none.
Result<std::vector<Pid>> matching_processes(std::vector<Pid> pids, const std::string& pattern,
                                            const std::function<std::vector<std::string>(Pid)>& arguments_of,
                                            const std::function<Pid(Pid)>& parent_of);

}  // namespace pystack::platform
