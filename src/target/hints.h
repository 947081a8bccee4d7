#pragma once

#include <string>

namespace pystack {

// A sentence for a user who has not found the process. The system's folder defines it.
std::string how_to_list_pythons();

}  // namespace pystack
