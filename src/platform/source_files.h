#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/result.h"
#include "target/target.h"

namespace pystack::platform {

// A place in which to look for source files. Copies share what they hold open.
struct SourceFiles {
  struct Found {
    File file;
    std::string real_path;  // With symbolic links resolved.
  };

  // Equal for two that find the same files.
  std::string identity;

  // Only ever opens a regular file. It may block, as on a file system that hangs.
  std::function<std::optional<Found>(const std::string& path)> open;
};

// The files as the process sees them, also after it has ended, but only those whose mode lets its user read them.
// Nothing if it is gone, or is closed to us.
std::optional<SourceFiles> source_files_of(Pid pid);

// The files under a folder, which stands for "/", in symbolic links too.
Result<SourceFiles> source_files_under(const std::string& folder);

}  // namespace pystack::platform
