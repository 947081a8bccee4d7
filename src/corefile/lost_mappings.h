#pragma once

#include "corefile/dumped_memory.h"
#include "corefile/notes.h"

namespace pystack::corefile {

// Fills in the mappings of programs and libraries from their headers in memory, with the paths that the dynamic linker
// kept. It is for a core without a table of files: the kernel omits one of more than 4 MiB, and gdb writes it last,
// where truncation takes it first.
void recover_mappings(const DumpedMemory& memory, Notes& notes);

}  // namespace pystack::corefile
