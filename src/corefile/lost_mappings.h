#pragma once

#include "corefile/dumped_memory.h"
#include "corefile/notes.h"

namespace pystack::corefile {

// Reconstructs the mappings of programs and libraries from their ELF headers in memory, with paths from the dynamic
// linker's `link_map` list. This is for a core without an NT_FILE note: the kernel omits one larger than 4 MiB, and gdb
// writes it last, so truncation loses it first.
void recover_mappings(const DumpedMemory& memory, Notes& notes);

}  // namespace pystack::corefile
