#pragma once

#include <memory>

#include "base/address.h"
#include "target/sleep_watch.h"

namespace pystack::platform {

// As `Target::watch_sleep`.
std::unique_ptr<SleepWatch> watch_switches(Pid pid, Pid tid);

}  // namespace pystack::platform
