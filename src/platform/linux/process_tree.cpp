#include <ctime>
#include <utility>

#include "platform/linux/linux_target.h"
#include "platform/linux/procfs.h"
#include "platform/platform.h"
#include "platform/posix/command_lines.h"

namespace pystack::platform {
namespace {

std::optional<Pid> parent_of(Pid pid) {
  const std::vector<Pid> ids = to_ids(fields_after_name(read_proc_file(proc_path(pid, "stat")).value_or("")));
  return ids.size() > 1 ? std::optional(ids[1]) : std::nullopt;
}

class LinuxProcessTree final : public ProcessTree {
 public:
  [[nodiscard]] Result<std::unique_ptr<Target>> open(Pid pid) const override { return open_process(pid); }

  [[nodiscard]] std::vector<Pid> children(Pid pid) const override { return child_ids(pid); }

  [[nodiscard]] Result<std::vector<Pid>> matching(const std::string& pattern) const override {
    return matching_processes(ids_in("/proc"), pattern, whole_command_line,
                              [](Pid pid) { return parent_of(pid).value_or(0); });
  }

  [[nodiscard]] std::uint64_t image_stamp(Pid pid) const override {
    const std::uint64_t stamp = stamp_of(pid);
    return stamp != 0 ? stamp : stamp_of(live_thread(pid));
  }

  // Ids are given out in rising order, and the kernel tells the newest. Each is looked at in two calls, since a
  // process shows in /proc a moment after it has got its id.
  std::optional<std::vector<Birth>> births() override {
    constexpr Pid kMaxNewIds = 4096;
    const std::vector<Pid> fields = to_ids(read_proc_file("/proc/loadavg").value_or(""));
    const Pid newest = fields.empty() ? 0 : fields.back();
    const Pid done = std::exchange(seen_twice_, std::exchange(seen_once_, newest));
    if (done == 0 || newest < done || newest - done > kMaxNewIds) return std::nullopt;

    std::vector<Birth> born;
    for (Pid pid = done + 1; pid <= newest; ++pid) {
      clockid_t clock = 0;
      if (clock_getcpuclockid(static_cast<pid_t>(pid), &clock) != 0) continue;  // It is a thread, or has ended.
      if (const std::optional<Pid> parent = parent_of(pid)) born.push_back({pid, *parent});
    }
    return born;
  }

 private:
  // The pages of its address space, and those of its program's code.
  static std::uint64_t stamp_of(Pid tid) {
    const std::vector<Pid> pages = to_ids(read_proc_file(proc_path(tid, "statm")).value_or(""));
    return pages.size() > 3 ? static_cast<std::uint64_t>(pages[0]) ^ static_cast<std::uint64_t>(pages[3]) << 40 : 0;
  }

  Pid seen_once_ = 0;
  Pid seen_twice_ = 0;
};

}  // namespace

std::unique_ptr<ProcessTree> process_tree() { return std::make_unique<LinuxProcessTree>(); }

}  // namespace pystack::platform
