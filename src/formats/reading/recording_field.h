#pragma once

#include <string>

#include "profile/profile.h"

namespace pystack::input {

// Takes one of the pairs that `recording_fields` gives. Ignores a key that it does not know, and throws a Refusal for a
// value that cannot be.
void read_recording_field(Recording& recording, const std::string& key, const std::string& value);

}  // namespace pystack::input
