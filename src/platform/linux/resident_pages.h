#pragma once

#include <memory>
#include <optional>

#include "platform/posix/descriptor.h"
#include "target/page_map.h"

// What /proc says of the memory that a process has resident. `tid` must be a thread of it that has not ended.
namespace pystack::platform {

// `kept` is as in `poll_task_file`.
std::optional<ResidentSize> read_resident_size(Pid pid, Pid tid, Descriptor& kept);

std::unique_ptr<PageMap> open_pagemap_file(Pid tid);

}  // namespace pystack::platform
