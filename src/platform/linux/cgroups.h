#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "target/process_health.h"

// The control groups of a process, in version 1 or 2. See cgroups(7).
namespace pystack::platform {

struct Cgroup {
  std::string name;
  std::string folder;
};

// The process's group for that controller, and the groups above it. `groups` is the content of /proc/PID/cgroup, and
// `root` is where the hierarchies are mounted.
std::vector<Cgroup> cgroups_for(std::string_view controller, std::string_view groups, const std::string& root);

// The number after `key` in a file such as `cpu.stat`, or 0.
std::uint64_t statistic_in(std::string_view statistics, std::string_view key);

// As `ProcessHealth::memory_limit`.
std::optional<MemoryLimit> tightest_memory_limit(const std::vector<Cgroup>& groups);

}  // namespace pystack::platform
