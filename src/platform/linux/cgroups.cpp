#include "platform/linux/cgroups.h"

#include <fmt/format.h>

#include <algorithm>

#include "platform/linux/procfs.h"

namespace pystack::platform {

std::vector<Cgroup> cgroups_for(std::string_view controller, std::string_view groups, const std::string& root) {
  constexpr std::size_t kMaxGroups = 64;
  std::vector<Cgroup> found;
  while (!groups.empty()) {
    // "ID:CONTROLLERS:PATH", where version 2 lists no controllers.
    std::string_view line = take_line(groups);
    line.remove_prefix(std::min(line.size(), line.find(':') + 1));
    const std::string controllers(line.substr(0, line.find(':')));
    if (!controllers.empty() && (',' + controllers + ',').find(fmt::format(",{},", controller)) == std::string::npos)
      continue;
    std::string_view path = line.substr(std::min(line.size(), controllers.size() + 1));
    for (bool is_top = false; !is_top && found.size() < kMaxGroups; path = path.substr(0, path.rfind('/'))) {
      is_top = path.size() <= 1 || !path.starts_with('/');
      found.push_back({is_top ? "/" : std::string(path), fmt::format("{}/{}{}", root, controllers, path)});
    }
  }
  return found;
}

std::uint64_t statistic_in(std::string_view statistics, std::string_view key) {
  while (!statistics.empty()) {
    std::string_view line = take_line(statistics);
    if (take_word(line) == key) return to_number(line);
  }
  return 0;
}

std::optional<MemoryLimit> tightest_memory_limit(const std::vector<Cgroup>& groups) {
  constexpr std::uint64_t kNoLimit = std::uint64_t{1} << 62;  // Version 1 gives a huge number, and version 2 "max".
  const auto share = [](const MemoryLimit& of) { return static_cast<double>(of.used) / static_cast<double>(of.limit); };
  std::optional<MemoryLimit> tightest;
  for (const Cgroup& group : groups) {
    const auto content = [&](const char* name) { return read_proc_file(group.folder + '/' + name).value_or(""); };
    const std::uint64_t limit = to_number(content("memory.max") + content("memory.limit_in_bytes"));
    if (limit == 0 || limit >= kNoLimit) continue;
    const std::string statistics = content("memory.stat");
    const auto sum = [&](const char* a, const char* b) {
      return statistic_in(statistics, a) + statistic_in(statistics, b);
    };
    const MemoryLimit next{group.name, std::max(sum("anon", "shmem"), sum("total_rss", "total_shmem")), limit};
    if (!tightest || share(next) > share(*tightest)) tightest = next;
  }
  return tightest;
}

}  // namespace pystack::platform
