#pragma once

#include "snapshot/python_process.h"

namespace pystack {

// The kernel shows neither a pending `alarm` nor a socket's `SO_RCVTIMEO`, and either could end a wait. So this says
// whether the program's own code on some stack names one of them. It needs a sample of the process.
bool may_have_hidden_timer(const PythonProcess& process);

}  // namespace pystack
