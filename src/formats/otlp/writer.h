#pragma once

#include <ostream>

#include "profile/profile.h"

namespace pystack {

// Writes an `ExportProfilesServiceRequest` of OpenTelemetry, not compressed.
void write_otlp(const Profile& profile, std::ostream& out);

}  // namespace pystack
