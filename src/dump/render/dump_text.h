#pragma once

#include <ostream>
#include <span>

#include "dump/diagnosis/wait_graph.h"
#include "dump/render/stack_text.h"

namespace pystack {

// The verdict, the processes, their threads and their tasks.
void write_dump_text(std::span<const WaitGraph> processes, TextStyle style, std::ostream& out);

}  // namespace pystack
