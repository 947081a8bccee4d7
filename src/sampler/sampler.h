#pragma once

#include <functional>

#include "sampler/follower.h"

namespace pystack {

// Samples until the duration is over, the clock says to stop, or the processes have ended. `show_progress` is called
// a few times a second, with `recording` up to date.
void run_sampler(Follower& follower, Clock& clock, const SamplerOptions& options, Recording& recording,
                 const std::function<void()>& show_progress);

}  // namespace pystack
