#pragma once

#include <ostream>
#include <span>

#include "snapshot/dump.h"

namespace pystack {

void write_dump_json(std::span<const Dump> dumps, std::ostream& out);

}  // namespace pystack
