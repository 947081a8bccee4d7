#pragma once

#include <string>
#include <vector>

#include "profile/profile.h"

namespace pystack {

// A rate, without its unit: "0.5" or "1,000".
std::string hertz(double rate);

// One line on how the profile was recorded: samples, time, mode and the rate achieved.
std::string describe_recording(const Profile& profile);

// One line for each kind of sample that the profile lacks. Empty if it lacks none.
std::vector<std::string> describe_losses(const Recording& recording);

// The summary printed at the end of a recording: the `Overview`, the hottest functions, and the output of the two
// functions above.
std::string summarize(const Profile& profile, const std::vector<std::string>& group_keys = {});

std::vector<std::string> describe_warnings(const std::set<std::string>& warnings);

// A sentence on the process whose resident memory grew most, with what to run next. Empty if none grew markedly.
std::string describe_growth(const Recording& recording);

}  // namespace pystack
