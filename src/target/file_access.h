#pragma once

#include <functional>
#include <string>

#include "target/target.h"

namespace pystack {

// The services of the host's file system that the standard library lacks. A failure is the bare reason, such as
// "it is a folder".
struct FileAccess {
  using Opened = tl::expected<File, std::string>;

  // Opens a regular file for reading, and nothing else: opening a FIFO blocks, and opening a device may have side
  // effects. A non-empty `root` acts as "/", for symbolic links too.
  std::function<Opened(const std::string& root, const std::string& path)> open_regular;

  // Creates an empty, unlinked file for writing and reading.
  std::function<Opened()> create_temporary;
};

}  // namespace pystack
