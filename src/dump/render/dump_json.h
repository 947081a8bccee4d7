#pragma once

#include <ostream>
#include <span>

#include "dump/diagnosis/wait_graph.h"

namespace pystack {

void write_dump_json(std::span<const WaitGraph> processes, std::ostream& out);

}  // namespace pystack
