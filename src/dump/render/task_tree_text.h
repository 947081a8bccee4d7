#pragma once

#include <ostream>
#include <span>

#include "dump/diagnosis/wait_graph.h"
#include "dump/render/stack_text.h"

namespace pystack {

// The tasks of all these processes, each under the one that awaits it, with equal subtrees shown once.
void write_task_trees(std::span<const WaitGraph> processes, TextStyle style, std::ostream& out);

}  // namespace pystack
