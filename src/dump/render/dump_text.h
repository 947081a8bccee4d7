#pragma once

#include <ostream>

#include "dump/diagnosis/verdict.h"
#include "dump/render/stack_text.h"

namespace pystack {

// Writes the verdict, then the processes with their threads and tasks.
void write_dump_text(const WaitNetwork& network, const Verdict& verdict, TextStyle style, std::ostream& out);

}  // namespace pystack
