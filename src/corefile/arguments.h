#pragma once

#include <string>
#include <vector>

#include "corefile/dumped_memory.h"
#include "corefile/notes.h"

namespace pystack::corefile {

// The start of the command line: from the process's first stack, or else the little that the notes have of it.
std::vector<std::string> read_arguments(const DumpedMemory& memory, const Notes& notes);

}  // namespace pystack::corefile
