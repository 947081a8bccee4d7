#pragma once

#include <string_view>
#include <vector>

#include "dump/capture/dump.h"

namespace pystack {

// "asyncio" for ".../lib/python3.12/asyncio/tasks.py", and "threading" for ".../threading.py".
std::string_view library_of(std::string_view file);

// For each frame, whether it is one of a run of library frames that the text shows as a single line.
std::vector<bool> folded_frames(const Frames& frames);

}  // namespace pystack
