#pragma once

#include <ostream>
#include <span>

#include "snapshot/dump.h"

namespace pystack {

// Each thread as Python prints a traceback: the innermost call comes last.
void write_dump_text(std::span<const Dump> dumps, std::ostream& out);

}  // namespace pystack
