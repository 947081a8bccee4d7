#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/address.h"

namespace pystack::platform {

// Notices when the CPU limit of a process's cgroup, or of one above that, holds it back. See the kernel's
// Documentation/scheduler/sched-bwc.rst.
class Throttling {
 public:
  // `groups` is the content of /proc/PID/cgroup, and `root` where the hierarchies are mounted.
  Throttling(std::string_view groups, const std::string& root);

  // As `Target::throttling`, since this object was made.
  [[nodiscard]] std::string warning() const;

 private:
  struct Group {
    std::string name;
    std::string folder;
    std::uint64_t throttled_periods;
  };

  std::vector<Group> groups_;  // Innermost first.
};

}  // namespace pystack::platform
