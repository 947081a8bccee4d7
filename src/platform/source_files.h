#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/result.h"
#include "target/target.h"

namespace pystack::platform {

// A place in which to look for source files. Copies share what they hold open.
struct SourceFiles {
  using Time = std::chrono::system_clock::time_point;

  struct Found {
    File file;
    std::string real_path;  // With symbolic links resolved.
    Time written = {};      // When the content at this path last changed, as far as the file system tells.
  };

  // Two places with the same identity find the same files.
  std::string identity;

  // Only ever opens a regular file. It may block, as on a file system that hangs.
  std::function<std::optional<Found>(const std::string& path)> open;

  // When the process started, followed by the ancestors from which it was forked without an exec, since it may run code
  // that they loaded.
  struct Start {
    Pid pid;
    Time time;
  };
  std::vector<Start> starts = {};
};

// The files as the process sees them, limited to those that its user may reach and read. The result stays usable after
// the process ends. Returns nullopt if the process is gone already, or we may not inspect it.
std::optional<SourceFiles> source_files_of(Pid pid);

// The files under a folder that acts as "/", for symbolic links too. With `account`, only those that user may read.
Result<SourceFiles> source_files_under(const std::string& folder, const std::optional<Account>& account = {});

}  // namespace pystack::platform
