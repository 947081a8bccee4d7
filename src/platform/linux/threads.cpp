#include "platform/linux/threads.h"

#include <array>

#include "platform/linux/procfs.h"

namespace pystack::platform {
namespace {

// To keep a `stat` file open halves the cost of reading it. Many processes must fit a limit of 1,024 descriptors.
constexpr std::size_t kMaxOpenFiles = 4;

}  // namespace

void Threads::map_ids() {
  IntegerMap<Pid> own_ids;
  for (const auto& [own, visible] : visible_ids_) own_ids[static_cast<std::uint64_t>(visible)] = static_cast<Pid>(own);
  visible_ids_.clear();
  for (const Pid tid : thread_ids(pid_)) {
    Pid own = own_ids[static_cast<std::uint64_t>(tid)];
    if (own == 0) {
      const std::string status = read_proc_file(task_path(pid_, tid, "status")).value_or("");
      const std::vector<Pid> ids = to_ids(status_value(status, "NSpid"));
      if (ids.empty()) continue;
      own = ids.back();
    }
    visible_ids_[static_cast<std::uint64_t>(own)] = tid;
  }
}

Pid Threads::visible_id(Pid own_id) {
  if (!in_other_namespace_ || own_id == 0) return own_id;
  const auto key = static_cast<std::uint64_t>(own_id);
  if (visible_ids_.count(key) == 0) map_ids();
  return visible_ids_[key];  // A thread that is gone is remembered as 0, and not looked for at every tick.
}

bool Threads::is_running(Pid tid) {
  const auto key = static_cast<std::uint64_t>(tid);
  if (stat_files_.count(key) == 0) {
    if (stat_files_.size() == kMaxOpenFiles) stat_files_.clear();
    stat_files_[key] = open_for_reading(task_path(pid_, tid, "stat"));
  }
  std::array<char, 128> start;  // Reaches past the name, which has at most 64 bytes.
  const ssize_t size = pread(stat_files_[key].get(), start.data(), start.size(), 0);
  if (size <= 0) stat_files_.erase(key);
  return size > 0 && fields_after_name({start.data(), static_cast<std::size_t>(size)}).starts_with('R');
}

}  // namespace pystack::platform
