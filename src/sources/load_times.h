#pragma once

#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>

#include "platform/source_files.h"

namespace pystack {

// Tells whether a source file may have changed since the sampled processes loaded it.
class LoadTimes {
 public:
  using Start = platform::SourceFiles::Start;

  // Adds the `SourceFiles::starts` of one more process whose frames are shown. A pid of 0 means the process of a core
  // file.
  void add(std::span<const Start> starts);

  // Whether a process may have loaded `path` before it was `written`. This may read the processes' memory, and so may
  // block.
  bool may_predate(const std::string& path, platform::SourceFiles::Time written);

 private:
  // Whether a module in the process's `sys.modules` has this file. Nullopt if that cannot be read.
  std::optional<bool> has_imported(Pid pid, const std::string& path);

  std::map<Pid, platform::SourceFiles::Time> starts_;
  std::optional<platform::SourceFiles::Time> last_start_;
  std::map<Pid, std::optional<std::set<std::string>>> imported_;  // Cached module files.
};

}  // namespace pystack
