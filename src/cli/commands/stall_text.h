#pragma once

#include <string>

#include "record/sinks/stall_watch.h"

namespace pystack::cli {

// A line that says what was held and for how long, and then the innermost frames. `since` is from the recording's
// start.
std::string describe_stall(const Stall& stall, Duration since, const StackTable& stacks);

}  // namespace pystack::cli
