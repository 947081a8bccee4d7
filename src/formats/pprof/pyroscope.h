#pragma once

#include <ostream>

#include "profile/profile.h"

namespace pystack {

// Writes pprof that Grafana Pyroscope accepts under its default limits. It has no threads, since the server makes a
// series of each value of a label, and no timeline. If it would be too large, the lines of each function are merged,
// and then the rarest calls give way to a marker. The number of samples stays the same.
void write_pyroscope(const Profile& profile, std::ostream& out);

}  // namespace pystack
