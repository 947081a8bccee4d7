#pragma once

#include <memory>

#include "platform/linux/switch_records.h"

namespace pystack::platform {

// As `Target::watch_sleep` for all threads. `records` must outlive the watch.
std::unique_ptr<SleepWatch> watch_process_sleep(Pid pid, SwitchRecords& records);

}  // namespace pystack::platform
