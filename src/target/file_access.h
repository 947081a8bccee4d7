#pragma once

#include <functional>
#include <string>

#include "target/target.h"

namespace pystack {

// The services of the host's file system that the standard library lacks. A failure is the bare reason, such as
// "it is a folder".
struct FileAccess {
  using Opened = tl::expected<File, std::string>;

  // Opens a regular file for reading, and never anything else: to open a FIFO blocks, and to open a device may act.
  // Unless `root` is empty, it stands for "/", in symbolic links too.
  std::function<Opened(const std::string& root, const std::string& path)> open_regular;

  // An empty file without a name, to write and read.
  std::function<Opened()> create_temporary;
};

}  // namespace pystack
