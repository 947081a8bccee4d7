#include "platform/linux/threads.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>

#include "platform/linux/procfs.h"

namespace pystack::platform {
namespace {

// Keeping a `stat` file open halves the cost of reading it.
constexpr std::size_t kMaxOpenFiles = 4;

// A `pthread_t` points to the C library's `struct pthread`. These are the offsets of its `tid` in glibc and in musl
// 1.2.
#ifdef __aarch64__
constexpr std::array<Address, 2> kIdOffsets{208, 32};
#else
constexpr std::array<Address, 2> kIdOffsets{720, 48};
#endif

// Whether the process's cgroup is frozen, as by `docker pause`. Its threads merely appear to sleep in /proc.
bool is_frozen(Pid pid) {
  const std::string groups = read_proc_file(proc_path(pid, "cgroup")).value_or("");
  for (std::string_view rest = groups; !rest.empty();) {
    const std::string_view line = take_line(rest);
    const std::string_view path = line.substr(std::min(line.size(), line.find('/')));
    const auto holds = [&](std::string_view root, std::string_view file, std::string_view text) {
      return read_proc_file(fmt::format("{}{}/{}", root, path, file)).value_or("").find(text) != std::string::npos;
    };
    if (line.starts_with("0::") && holds("/sys/fs/cgroup", "cgroup.events", "frozen 1")) return true;
    if (line.find(":freezer:") != std::string_view::npos && holds("/sys/fs/cgroup/freezer", "freezer.state", "FROZEN"))
      return true;
  }
  return false;
}

}  // namespace

bool is_thread_of(Pid pid, Pid tid) {
  return tgkill(static_cast<pid_t>(pid), static_cast<pid_t>(tid), 0) == 0 || errno == EPERM;
}

bool Threads::exists(Pid tid) const { return tid > 0 && access(task_path(pid_, tid, "").c_str(), F_OK) == 0; }

StopReason Threads::stop_reason_of(Pid tid) {
  const char letter = state(tid);
  if (letter == 'T' || letter == 't') return letter == 'T' ? StopReason::Signal : StopReason::Tracer;
  return letter != 'R' && is_frozen(pid_) ? StopReason::Freezer : StopReason::None;
}

void Threads::map_new_threads() {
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

// Translates an id from the target's pid namespace to ours. Returns 0 if the process has no such thread.
Pid Threads::visible_id(Pid own_id) {
  if (own_id <= 0) return 0;
  if (!in_other_namespace_) return exists(own_id) ? own_id : 0;
  const auto look_up = [&] {
    const auto known = visible_ids_.find(static_cast<std::uint64_t>(own_id));
    return known != visible_ids_.end() && exists(known->second) ? known->second : 0;
  };
  if (const Pid tid = look_up()) return tid;
  map_new_threads();
  return look_up();
}

Pid Threads::visible_id_of_handle(Address handle) {
  for (const Address offset : kIdOffsets) {
    std::int32_t own_id = 0;
    ReadRequest request{handle + offset, std::as_writable_bytes(std::span(&own_id, 1))};
    if (!memory_.read({&request, 1}) || !request.filled) continue;
    if (const Pid tid = visible_id(own_id)) return tid;
  }
  return 0;
}

std::optional<Pid> Threads::identify(Pid own_id, Address handle) {
  // An id that CPython recorded before a fork is the parent's. The C library's `struct pthread` has the current one.
  if (const Pid tid = visible_id(own_id)) return tid;
  if (const Pid tid = visible_id_of_handle(handle)) return tid;
  return is_forked(pid_) ? std::nullopt : std::optional<Pid>(0);
}

char Threads::state(Pid tid) {
  const auto key = static_cast<std::uint64_t>(tid);
  if (stat_files_.size() == kMaxOpenFiles && !stat_files_.contains(key)) stat_files_.clear();
  std::array<char, 128> start;  // Reaches past the name, which has at most 64 bytes.
  const std::string_view fields = fields_after_name(poll_task_file(pid_, tid, "stat", stat_files_[key], start));
  return fields.empty() ? '\0' : fields.front();
}

}  // namespace pystack::platform
