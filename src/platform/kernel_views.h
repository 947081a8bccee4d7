#pragma once

#include <memory>
#include <string>

#include "target/kernel_view.h"
#include "target/process_health.h"

// What `dump` and `watch` ask of the system, beside what a `Target` tells. Only Linux says all of it.
namespace pystack::platform {

std::unique_ptr<KernelView> kernel_view();
std::unique_ptr<ProcessHealth> health_of(Pid pid);

// Empty if it is not known.
std::string host_name();

// Creates the folder, whose parent must exist. Under sudo it belongs to the user who called sudo. False if it exists.
Result<bool> create_folder(const std::string& path);

}  // namespace pystack::platform
