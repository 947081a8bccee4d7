#pragma once

#include <ostream>

#include "profile/profile.h"

// The JSON formats of other people's viewers, each in a file of its own.
namespace pystack {

void write_speedscope(const Profile& profile, std::ostream& out);

// The Firefox Profiler's processed format, which unlike its Gecko format gives a sample a weight.
void write_firefox(const Profile& profile, std::ostream& out);

// The Trace Event Format, for Perfetto and Chrome's developer tools.
void write_chrometrace(const Profile& profile, std::ostream& out);

}  // namespace pystack
