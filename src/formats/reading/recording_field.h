#pragma once

#include <string>

#include "profile/profile.h"

namespace pystack::input {

// Applies one of the pairs that `recording_fields` returns. Ignores an unknown key, and throws a Refusal for an invalid
// value.
void read_recording_field(Recording& recording, const std::string& key, const std::string& value);

}  // namespace pystack::input
