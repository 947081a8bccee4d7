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
    Time written = {};      // When the path last came to lead to other content, as far as the file system tells.
  };

  // Equal for two that find the same files.
  std::string identity;

  // Only ever opens a regular file. It may block, as on a file system that hangs.
  std::function<std::optional<Found>(const std::string& path)> open;

  // The process, and then those of which it is a fork, and whose code it may have inherited.
  struct Start {
    Pid pid;
    Time time;
  };
  std::vector<Start> starts = {};
};

// The files as the process sees them, also after it has ended, but only those that its user may read, and reach
// through the folders above them. Nothing if it is gone, or is closed to us.
std::optional<SourceFiles> source_files_of(Pid pid);

// The files under a folder, which stands for "/", in symbolic links too. With `account`, only those that it may read.
Result<SourceFiles> source_files_under(const std::string& folder, const std::optional<Account>& account = {});

}  // namespace pystack::platform
