#pragma once

#include <map>
#include <mutex>

#include "python/runtime/find_runtime.h"

namespace pystack {

// The runtimes found so far. A fork has its parent's `_PyRuntime` at the same address and with the same layout, so
// one search serves a whole family. Several threads may use this at once.
class KnownRuntimes {
 public:
  // As `python::find_runtime`.
  Result<python::FoundRuntime> find(Target& target);

 private:
  std::optional<python::FoundRuntime> recall(std::uint64_t exec_id);

  std::mutex mutex_;
  std::map<std::uint64_t, python::FoundRuntime> by_exec_id_;
};

}  // namespace pystack
