#pragma once

#include <string>
#include <vector>

#include "base/result.h"
#include "platform/source_files.h"
#include "profile/profile.h"

namespace pystack::cli {

// Finds the source text that the HTML report shows.
class SourceFinder {
 public:
  // From now on it looks where this process would, also when the process has ended. It reads no file.
  void watch(Pid pid);

  // From now on it looks under this folder, and never above it, for ever shorter ends of each path.
  Result<void> search(const std::string& folder);

  // Adds to `profile.sources` the files that it lacks. It gives up, with a warning, on a file system that hangs.
  void fill(Profile& profile) const;

  struct Place {
    platform::SourceFiles files;
    bool is_checkout = false;
  };

 private:
  std::vector<Place> places_;
};

}  // namespace pystack::cli
