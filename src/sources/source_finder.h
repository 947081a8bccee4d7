#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/result.h"
#include "base/secrets.h"
#include "corefile/core_file.h"
#include "dump/capture/dump.h"
#include "platform/source_files.h"
#include "profile/profile.h"
#include "sources/load_times.h"
#include "sources/source_texts.h"

namespace pystack {

// For each path of a Python file, its end that begins at the outermost package: "json/encoder.py".
using ShortPaths = std::map<std::string, std::string>;

// Finds the source text that the HTML report and a dump show. All of that text comes through here.
class SourceFinder {
 public:
  // Adds the file system as this process sees it to the places to search, even after the process has ended. Reads no
  // source yet.
  void watch(Pid pid);

  // The same for the process of a core file.
  void watch(const CoreOptions& core, const std::optional<Account>& account);

  // Adds a checkout to the places to search. Ever shorter suffixes of each path are tried under it, and never outside
  // it.
  Result<void> search(const std::string& folder);

  // Adds the missing files to the `sources` of the profile or dump, and warns about those left out. Both have a time
  // limit. The overload for a dump returns false if it ran out of time; the search then goes on with `texts`, so do not
  // use that again.
  void fill(Profile& profile, Secrets secrets) const;
  bool fill(Dump& dump, std::shared_ptr<SourceTexts> texts) const;

  // A package is a folder with an `__init__.py`. If the search takes too long, the paths stay whole.
  [[nodiscard]] ShortPaths short_paths(std::set<std::string> paths) const;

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
