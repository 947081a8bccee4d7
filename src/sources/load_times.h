#pragma once

#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>

#include "platform/source_files.h"

namespace pystack {

// Tells whether some processes may be running an earlier text of a file than the one that it has now.
class LoadTimes {
 public:
  using Start = platform::SourceFiles::Start;

  // As `SourceFiles::starts`, for one more process whose frames are shown. An id of 0 is that of no live process.
  void add(std::span<const Start> starts);

  // It may read the memory of the processes, and so may block.
  bool may_predate(const std::string& path, platform::SourceFiles::Time written);

 private:
  // Nothing if that cannot be read.
  std::optional<bool> has_imported(Pid pid, const std::string& path);

  std::map<Pid, platform::SourceFiles::Time> starts_;
  std::optional<platform::SourceFiles::Time> last_start_;
  std::map<Pid, std::optional<std::set<std::string>>> imported_;  // Nothing if they could not be read.
};

}  // namespace pystack
