#pragma once

#include <ostream>

#include "profile/profile.h"

namespace pystack {

// Writes pprof that Grafana Pyroscope accepts under its default limits. It omits the timeline, and also threads, since
// the server creates a series for each label value. If the result would be too large, the lines of each function are
// merged, and then the rarest calls are replaced by a marker. The number of samples stays the same.
void write_pyroscope(const Profile& profile, std::ostream& out);

}  // namespace pystack
