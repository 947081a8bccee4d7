#include "target/hints.h"

namespace pystack {

std::string how_to_list_pythons() { return "`pgrep -a python` lists the likely ones."; }

}  // namespace pystack
