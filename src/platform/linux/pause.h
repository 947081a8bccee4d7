#pragma once

#include "target/target.h"

namespace pystack::platform {

// As `Target::while_paused`, for threads of process `pid`.
void while_paused(Pid pid, const Target::ChooseThreads& choose, const Target::PausedAction& action);

}  // namespace pystack::platform
