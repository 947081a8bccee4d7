#pragma once

#include "dump/capture/dump.h"

namespace pystack {

// Samples each thread's stack again, with its native frames, and adds the threads that have no PyThreadState. If a
// thread has moved since the dump, its wait is replaced by what the kernel says now.
Read<void> add_native_frames(PythonProcess& process, const DumpRequest& request, Dump& dump);

}  // namespace pystack
