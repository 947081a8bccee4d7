#pragma once

#include <memory>
#include <string>

#include "target/file_access.h"
#include "target/target.h"

namespace pystack {

struct CoreOptions {
  std::string path;
  std::string executable;  // Where the process's executable is now, if not empty.
  std::string sysroot;     // The folder that stands for the process's "/", if not empty.
};

// A core of Linux on this build's CPU, written by the kernel or by gdb, and perhaps compressed. Fails with File.
// Mapped files are opened when a read first needs them, so ask for the target's warnings after the reads.
Result<std::unique_ptr<Target>> open_core(const CoreOptions& options, const FileAccess& files);

}  // namespace pystack
