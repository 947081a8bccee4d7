#pragma once

#include <span>

#include "dump/capture/dump.h"
#include "python/inspect/inspector.h"

namespace pystack {

struct LiveStack {
  python::Inspector* inspector;
  std::span<const python::LiveFrame> frames;
};

// Finds the holders that no `with` statement shows: of pooled connections, of an executor's queue, and of the future of
// `run_coroutine_threadsafe`. It also notes the locks of `multiprocessing`, whose waiters may be in other processes.
// `stacks` are those of the dump's threads, and then of its tasks.
void link_pools(std::span<const LiveStack> stacks, Dump& dump);

}  // namespace pystack
