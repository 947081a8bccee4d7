#pragma once

#include "dump/capture/dump.h"

namespace pystack {

// Takes each thread's stack again, with its native frames, and adds the threads that Python does not know. A thread
// that has moved on since the dump loses what its old stack said of its wait.
Read<void> add_native_frames(PythonProcess& process, const DumpRequest& request, Dump& dump);

}  // namespace pystack
