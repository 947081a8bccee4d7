#pragma once

#include <memory>

#include "target/fault_sampler.h"

namespace pystack::platform {

Result<std::unique_ptr<FaultSampler>> open_page_faults();

}  // namespace pystack::platform
