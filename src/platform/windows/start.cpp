#include "platform/platform.h"
#include "platform/windows/keeper.h"
#include "platform/windows/streams.h"

namespace pystack::platform {

void prepare_descriptors() {
  offer_keeper();
  adapt_standard_streams();
}

// The heap of Windows has no such setting.
void expect_burst_of_allocations() {}

}  // namespace pystack::platform
