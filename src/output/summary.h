#pragma once

#include <string>
#include <vector>

#include "diagnosis/stall_watch.h"
#include "profile/profile.h"

namespace pystack {

// One line on how the profile was recorded: samples, time, mode and the rate achieved.
std::string describe_recording(const Profile& profile);

// One line for each kind of sample that the profile lacks. Empty if it lacks none.
std::vector<std::string> describe_losses(const Recording& recording);

// For the terminal, at the end of a recording: the hottest functions, and the lines above.
std::string summarize(const Profile& profile);

// A line that says what was held and for how long, and then the innermost frames. `since` is from the recording's
// start.
std::string describe_stall(const Stall& stall, Duration since, const StackTable& stacks);

}  // namespace pystack
