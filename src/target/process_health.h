#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace pystack {

// How a process has ended. Both are empty if the system did not tell us in time.
struct Ending {
  std::optional<int> status = {};
  std::optional<int> signal = {};
  std::string signal_name = {};  // Such as "SIGKILL".
};

struct MemoryLimit {
  std::string group;  // The cgroup that has the limit.
  std::uint64_t used = 0;
  std::uint64_t limit = 0;
};

// Follows the life of one process, which need not be our child. This base class is for a system that says nothing.
class ProcessHealth {
 public:
  ProcessHealth() = default;
  ProcessHealth(const ProcessHealth&) = delete;
  ProcessHealth& operator=(const ProcessHealth&) = delete;
  virtual ~ProcessHealth() = default;

  // Nothing until its end is complete, which is a while after it has lost its memory. Always so unless `tells_endings`.
  [[nodiscard]] virtual bool tells_endings() const { return false; }
  virtual std::optional<Ending> ending() { return std::nullopt; }

  // In bytes.
  virtual std::optional<std::uint64_t> resident_memory() { return std::nullopt; }

  // Of the limits on its memory, the one that is closest to being reached. Caches that the kernel can drop do not count
  // as used.
  virtual std::optional<MemoryLimit> memory_limit() { return std::nullopt; }
};

}  // namespace pystack
