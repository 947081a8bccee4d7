#pragma once

#include <string>
#include <vector>

#include "base/result.h"
#include "base/secrets.h"
#include "corefile/core_file.h"
#include "dump/capture/dump.h"
#include "platform/source_files.h"
#include "profile/profile.h"
#include "sources/load_times.h"

namespace pystack {

// Finds the source text that the HTML report and a dump show. All of that text comes through here.
class SourceFinder {
 public:
  // From now on it looks where this process would, also when the process has ended. It reads no file.
  void watch(Pid pid);

  // The same for the process of a core file.
  void watch(const CoreOptions& core, const std::optional<Account>& account);

  // From now on it looks under this folder, and never above it, for ever shorter ends of each path.
  Result<void> search(const std::string& folder);

  // Adds to `sources` the files that it lacks, and warns of what is left out. Both have a time limit, and the second
  // gives false if that was reached.
  void fill(Profile& profile, Secrets secrets) const;
  bool fill(Dump& dump, Secrets secrets) const;

  struct Place {
    enum class Kind : std::uint8_t { Process, Core, Checkout };

    platform::SourceFiles files;
    Kind kind = Kind::Process;
    LoadTimes loads = {};
  };

 private:
  std::vector<Place> places_;
};

}  // namespace pystack
