#pragma once

#include <string>
#include <vector>

#include "corefile/dumped_memory.h"
#include "corefile/notes.h"

namespace pystack::corefile {

// The start of the command line, from argv on the initial stack, or else from the truncated copy in NT_PRPSINFO.
std::vector<std::string> read_arguments(const DumpedMemory& memory, const Notes& notes);

}  // namespace pystack::corefile
