#pragma once

#include <vector>

#include "dump/diagnosis/findings.h"
#include "dump/diagnosis/wait_network.h"

namespace pystack {

// The processes that stand elsewhere than most others of their role, such as the ranks of a job or a server's workers.
std::vector<Finding> outliers_in(const WaitNetwork& network);

}  // namespace pystack
