#include "platform/linux/open_files.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <filesystem>

#include "platform/linux/denial.h"
#include "platform/linux/descriptors.h"
#include "platform/linux/procfs.h"

namespace pystack::platform {
namespace {

// In this time the kernel lists some 500,000 descriptors.
constexpr std::chrono::seconds kMostTime{2};

std::string path_of(Pid pid, std::string_view folder, int descriptor) {
  return proc_path(live_thread(pid), fmt::format("{}/{}", folder, descriptor));
}

}  // namespace

std::string link_of(Pid pid, int descriptor) { return link_target(path_of(pid, "fd", descriptor)); }

std::string info_of(Pid pid, int descriptor) { return read_proc_file(path_of(pid, "fdinfo", descriptor)).value_or(""); }

std::vector<int> watched_by_epoll(Pid pid, int epoll) {
  const std::string info = info_of(pid, epoll);
  std::vector<int> descriptors;
  for (std::string_view rest = info; !rest.empty();) {
    std::string_view line = take_line(rest);
    if (take_word(line) == "tfd:") descriptors.push_back(static_cast<int>(to_number(take_word(line))));
  }
  return descriptors;
}

OpenFiles::OpenFiles() {
  const DescriptorShortage shortage;
  const auto deadline = std::chrono::steady_clock::now() + kMostTime;
  for (const Pid pid : ids_in("/proc")) {
    std::error_code error;
    std::error_code link_error;
    std::filesystem::directory_iterator entry(proc_path(live_thread(pid), "fd"), error);
    for (; !error && entry != std::filesystem::directory_iterator(); entry.increment(error)) {
      const std::string link = std::filesystem::read_symlink(entry->path(), link_error);
      is_cut_ = std::chrono::steady_clock::now() > deadline;
      if (is_cut_) return;
      if (link_error == std::errc::permission_denied) break;
      if (!link_error) uses_[link].push_back({pid, static_cast<int>(to_number(entry->path().filename().native()))});
    }
    const bool is_denied = error == std::errc::permission_denied || link_error == std::errc::permission_denied;
    // A zombie's folder belongs to root, and it has no files.
    if (is_denied && has_memory(pid, pid)) parents_of_unread_.push_back(parent_of(pid).value_or(0));
  }
  is_cut_ = shortage.has_occurred() || proc_hides_processes();
}

std::span<const OpenFiles::Use> OpenFiles::uses_of(const std::string& link) const {
  const auto found = uses_.find(link);
  return found == uses_.end() ? std::span<const Use>() : found->second;
}

bool OpenFiles::may_lack_heirs_of(std::span<const Pid> pids) const {
  return is_cut_ || std::ranges::find_first_of(parents_of_unread_, pids) != parents_of_unread_.end();
}

}  // namespace pystack::platform
