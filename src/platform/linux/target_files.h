#pragma once

#include <string>

#include "target/target.h"

// Opening the files that a target names, whatever they turn out to be.
namespace pystack::platform {

// The file behind a path or a link of /proc, if it is a regular one. A FIFO or a device is never opened.
File open_regular(const std::string& path);

// Like `open_regular`, but resolves the path as that thread would: from its working folder, and confined to its root.
File open_in_root_of(Pid tid, const std::string& path);

// As `Target::may_have_written`.
bool could_be_written_by(Pid pid, std::FILE* file);

}  // namespace pystack::platform
