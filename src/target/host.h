#pragma once

#include <chrono>
#include <cstdint>
#include <ctime>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/result.h"
#include "target/target.h"

namespace pystack {

using Duration = std::chrono::nanoseconds;
using Instant = std::chrono::time_point<std::chrono::steady_clock, Duration>;

class Clock {
 public:
  Clock() = default;
  Clock(const Clock&) = delete;
  Clock& operator=(const Clock&) = delete;
  virtual ~Clock() = default;

  [[nodiscard]] virtual Instant now() const = 0;

  // What this process has used so far. Windows gives the time that has passed instead.
  [[nodiscard]] virtual Duration cpu_time() const {
    return std::chrono::duration<std::clock_t, std::ratio<1, CLOCKS_PER_SEC>>(std::clock());
  }

  // False, perhaps early, once the recording is to end: on a signal, or because the launched command has ended.
  virtual bool sleep_until(Instant instant) = 0;
};

// The processes of this machine.
class ProcessTree {
 public:
  ProcessTree() = default;
  ProcessTree(const ProcessTree&) = delete;
  ProcessTree& operator=(const ProcessTree&) = delete;
  virtual ~ProcessTree() = default;

  [[nodiscard]] virtual Result<std::unique_ptr<Target>> open(Pid pid) const = 0;
  [[nodiscard]] virtual std::vector<Pid> children(Pid pid) const = 0;

  // The process that the user means by this one: another if this only stands in for it, as a venv's python.exe does.
  [[nodiscard]] virtual Pid meant_by(Pid pid) const { return pid; }

  // The others whose command line this extended regular expression matches, in rising order.
  [[nodiscard]] virtual Result<std::vector<Pid>> matching(const std::string& pattern) const = 0;

  // A cheap number that changes when the process loads a program or a library. 0 once it has ended, and only then.
  [[nodiscard]] virtual std::uint64_t image_stamp(Pid pid) const = 0;

  struct Birth {
    Pid pid;
    Pid parent;
  };

  // The processes that were started since the last call, oldest first; some may come twice. Nothing if that cannot
  // be told cheaply, as at the first call.
  virtual std::optional<std::vector<Birth>> births() = 0;

  // Why the answers so far may have lacked processes, with the remedy, in sentences for the user.
  [[nodiscard]] virtual std::vector<std::string> warnings() const { return {}; }
};

}  // namespace pystack
