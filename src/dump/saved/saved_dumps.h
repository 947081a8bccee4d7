#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "dump/capture/dump.h"

namespace pystack {

// Reads what `dump --json` has written, in any release, so that dumps of several hosts can be judged together.
class SavedDumps {
 public:
  // Adds the processes in a file's text, or on failure none of them. Returns the number of lines that were no part of a
  // dump. `name` stands for the host in a dump that has none.
  Result<std::size_t> add(std::string_view text, const std::string& name);

  // As `WaitNetwork` takes them.
  std::vector<Dump> take() &&;

  using Stacks = std::map<std::string, std::shared_ptr<const Frames>>;  // By their content.

 private:
  std::vector<Dump> dumps_;
  Stacks stacks_;
};

}  // namespace pystack
