#pragma once

#include <string>

namespace pystack {

// Prints "warning: " and the message on stderr, in one write.
void warn(const std::string& message);

}  // namespace pystack
