#pragma once

#include <chrono>
#include <cstdint>
#include <ctime>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/result.h"
#include "target/fault_sampler.h"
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

  // Returns false, possibly before `instant`, once the recording must end: after a signal, or when the launched command
  // has exited.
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

  // The process that the user means by `pid`. For a launcher, such as a venv's python.exe on Windows, that is the
  // interpreter which it started.
  [[nodiscard]] virtual Pid meant_by(Pid pid) const { return pid; }

  // The processes, other than ours, whose command line matches this extended regular expression, in ascending order.
  [[nodiscard]] virtual Result<std::vector<Pid>> matching(const std::string& pattern) const = 0;

  // A number that is cheap to get, and changes when the process loads a program or a library. It is 0 if and only if
  // the process has ended.
  [[nodiscard]] virtual std::uint64_t image_signature(Pid pid) const = 0;

  struct Birth {
    Pid pid;
    Pid parent;
    bool is_fork = false;  // It is known to have made no exec so far.
  };

  // The processes started since the last call, oldest first; some may be reported twice. Returns nullopt if there is no
  // cheap way to tell, as on the first call.
  virtual std::optional<std::vector<Birth>> births() = 0;

  // Has `births` also report those children of this process that have ended by then, as far as the system allows.
  virtual void watch_births(Pid /*parent*/) {}

  // Does the slow part of the first `watch_births` ahead of time.
  virtual void prepare_to_watch() {}

  [[nodiscard]] virtual Result<std::unique_ptr<FaultSampler>> open_fault_sampler() const {
    return fail(ErrorKind::Usage, "this system does not report page faults.");
  }

  // Warnings for the user about why processes may have been missed, each with its remedy.
  [[nodiscard]] virtual std::vector<std::string> warnings() const { return {}; }
};

}  // namespace pystack
