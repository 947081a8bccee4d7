#include "platform/platform.h"
#include "platform/windows/streams.h"
#include "platform/windows/watchdog.h"

namespace pystack::platform {

void prepare_descriptors() {
  enable_watchdog();
  adapt_standard_streams();
}

// The heap of Windows has no such setting.
void expect_burst_of_allocations() {}

}  // namespace pystack::platform
