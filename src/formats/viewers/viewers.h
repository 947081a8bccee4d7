#pragma once

#include <ostream>

#include "profile/profile.h"

// Writers for the JSON formats of third-party viewers, each implemented in its own file.
namespace pystack {

void write_speedscope(const Profile& profile, std::ostream& out);

// The Firefox Profiler's processed format, which unlike its Gecko format gives a sample a weight.
void write_firefox(const Profile& profile, std::ostream& out);

// The Trace Event Format, for Perfetto and Chrome's developer tools.
void write_chrometrace(const Profile& profile, std::ostream& out);

}  // namespace pystack
