#include "platform/linux/throttling.h"

#include <fmt/format.h>

#include <algorithm>

#include "platform/linux/cgroups.h"
#include "platform/linux/procfs.h"

namespace pystack::platform {
namespace {

std::string content_of(const std::string& path) { return read_proc_file(path).value_or(""); }

std::uint64_t throttled_periods(const std::string& folder) {
  return statistic_in(content_of(folder + "/cpu.stat"), "nr_throttled");
}

// In cores, or 0 if there is none. Version 2 has the quota and its period in one file, and version 1 in two.
double limit_of(const std::string& folder) {
  const std::string text = content_of(folder + "/cpu.max") + content_of(folder + "/cpu.cfs_quota_us") +
                           content_of(folder + "/cpu.cfs_period_us");
  std::string_view rest = text;
  std::string_view line = take_line(rest);
  const std::uint64_t quota = to_number(take_word(line));
  const std::uint64_t period = to_number(line.empty() ? take_line(rest) : line);
  return period == 0 ? 0 : static_cast<double>(quota) / static_cast<double>(period);
}

}  // namespace

Throttling::Throttling(std::string_view groups, const std::string& root) {
  for (const auto& [name, folder] : cgroups_for("cpu", groups, root)) {
    if (limit_of(folder) > 0) groups_.push_back({name, folder, throttled_periods(folder)});
  }
}

std::string Throttling::warning() const {
  for (const Group& group : groups_) {
    if (throttled_periods(group.folder) <= group.throttled_periods) continue;
    return fmt::format(
        "the cgroup {} was throttled at its CPU limit of {:.3g} cores. That time has the state run-queue. Raise the "
        "limit, or run fewer threads at once.",
        group.name, limit_of(group.folder));
  }
  return {};
}

}  // namespace pystack::platform
