#include "snapshot/known_runtimes.h"

#include <spdlog/spdlog.h>

namespace pystack {
namespace {

// Beyond this we start afresh, which costs each family that still forks one more search.
constexpr std::size_t kMaxKnown = 256;

}  // namespace

std::optional<python::FoundRuntime> KnownRuntimes::recall(std::uint64_t exec_id) {
  const std::scoped_lock lock(mutex_);
  const auto known = by_exec_id_.find(exec_id);
  return known == by_exec_id_.end() ? std::nullopt : std::optional(known->second);
}

Result<python::FoundRuntime> KnownRuntimes::find(Target& target) {
  const std::uint64_t exec_id = target.exec_id();
  if (exec_id == 0) return python::find_runtime(target);
  // A relative may have loaded or started Python after the fork, so it has to be alive in this process too.
  if (const std::optional<python::FoundRuntime> known = recall(exec_id)) {
    PageCache memory(target);
    if (python::is_live(memory, *known)) {
      spdlog::debug("process {} runs CPython {}, as a fork", target.pid(), known->layout.version.text());
      return *known;
    }
  }
  TRY_SET(const python::FoundRuntime found, python::find_runtime(target));
  // After an exec during the search, the runtime may be the new program's.
  if (target.was_replaced()) return found;
  const std::scoped_lock lock(mutex_);
  if (by_exec_id_.size() == kMaxKnown) by_exec_id_.clear();
  by_exec_id_.insert_or_assign(exec_id, found);
  return found;
}

}  // namespace pystack
