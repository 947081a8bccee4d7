#pragma once

#include "dump/capture/dump.h"
#include "python/inspect/inspector.h"

namespace pystack {

// The requests of a stack that was read a while ago, as far as two reads agree on them.
decltype(Activity::requests) lasting_requests(python::Inspector& inspector, std::span<const python::LiveFrame> frames,
                                              Secrets secrets);

}  // namespace pystack
