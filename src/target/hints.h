#pragma once

#include <string>

namespace pystack {

// A sentence that tells the user how to list Python processes. Each system's subfolder defines it.
std::string how_to_list_pythons();

}  // namespace pystack
