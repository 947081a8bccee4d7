#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/address.h"
#include "base/result.h"

namespace pystack::platform {

// Cut to a length fit for a message.
std::string for_message(const std::string& command_line);

// As `ProcessTree::matching`, among these processes. `parent_of` gives 0 for one that has none.
Result<std::vector<Pid>> matching_processes(std::vector<Pid> pids, const std::string& pattern,
                                            const std::function<std::string(Pid)>& command_line_of,
                                            const std::function<Pid(Pid)>& parent_of);

}  // namespace pystack::platform
