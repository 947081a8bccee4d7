#pragma once

#include <ostream>
#include <span>

#include "dump/diagnosis/wait_graph.h"
#include "dump/render/stack_text.h"

namespace pystack {

// Writes the verdict, then the processes with their threads and tasks.
void write_dump_text(std::span<const WaitGraph> processes, TextStyle style, std::ostream& out);

}  // namespace pystack
