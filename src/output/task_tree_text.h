#pragma once

#include <ostream>
#include <span>

#include "diagnosis/wait_graph.h"
#include "output/stack_text.h"

namespace pystack {

// The tasks of all these processes, each under the one that awaits it, with equal subtrees shown once.
void write_task_trees(std::span<const WaitGraph> processes, TextStyle style, std::ostream& out);

}  // namespace pystack
