#pragma once

#include <cstdint>
#include <span>

#include "python/inspect/variables.h"

namespace pystack::python {

// A hash of what the innermost frames of a stack know: their variables and loops, the attributes and items of those
// four levels deep, and the globals of the program's own code. It leaves out where the frames stand and where objects
// lie, so it comes back whenever a loop has gone round and achieved nothing that it keeps.
std::uint64_t state_digest(const Variables& variables, std::span<const LiveFrame> frames);

}  // namespace pystack::python
