#pragma once

#include "dump/capture/dump.h"
#include "profile/excerpts.h"

namespace pystack {

// The files and lines at which the Python frames of a dump stand.
std::vector<SampledFile> sampled_files(const Dump& dump);

}  // namespace pystack
