#include "base/warning.h"

#include <iostream>

namespace pystack {

void warn(const std::string& message) { std::cerr << "warning: " + message + '\n'; }

}  // namespace pystack
