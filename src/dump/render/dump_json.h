#pragma once

#include <ostream>

#include "dump/diagnosis/verdict.h"

namespace pystack {

void write_dump_json(const WaitNetwork& network, const Verdict& verdict, std::ostream& out);

}  // namespace pystack
