#pragma once

#include "dump/capture/dump.h"
#include "profile/excerpts.h"

namespace pystack {

// The files and lines that the Python frames of a dump are executing.
std::vector<SampledFile> sampled_files(const Dump& dump);

}  // namespace pystack
