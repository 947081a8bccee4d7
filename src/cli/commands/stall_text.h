#pragma once

#include <string>

#include "record/sinks/stall_watch.h"

namespace pystack::cli {

// Returns a line that says what was held and for how long, followed by the innermost frames. `since` is measured from
// the start of the recording.
std::string describe_stall(const Stall& stall, Duration since, const StackTable& stacks);

}  // namespace pystack::cli
