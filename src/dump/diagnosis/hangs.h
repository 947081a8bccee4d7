#pragma once

#include <vector>

#include "dump/diagnosis/findings.h"
#include "dump/diagnosis/wait_network.h"

namespace pystack {

// The findings that take more than one process's locks to see: further deadlocks, waits that nobody is left to end, and
// threads that are stuck or loop in the midst of work. Each is about all processes at once, and needs no merging.
std::vector<Finding> hangs_in(const WaitNetwork& network);

}  // namespace pystack
