#include "platform/linux/linux_target.h"
#include "platform/linux/procfs.h"
#include "platform/platform.h"

namespace pystack::platform {
namespace {

class LinuxProcessTree final : public ProcessTree {
 public:
  [[nodiscard]] Result<std::unique_ptr<Target>> open(Pid pid) const override { return open_process(pid); }

  [[nodiscard]] std::vector<Pid> children(Pid pid) const override {
    std::string ids;
    for (const Pid tid : thread_ids(pid)) ids += read_proc_file(task_path(pid, tid, "children")).value_or("");
    return to_ids(ids);
  }

  [[nodiscard]] std::uint64_t image_stamp(Pid pid) const override {
    // The pages of its address space, and those of its program's code.
    const std::vector<Pid> pages = to_ids(read_proc_file(proc_path(pid, "statm")).value_or(""));
    return pages.size() > 3 ? static_cast<std::uint64_t>(pages[0]) ^ static_cast<std::uint64_t>(pages[3]) << 40 : 0;
  }

  [[nodiscard]] std::uint64_t birth_stamp() const override {
    const std::vector<Pid> fields = to_ids(read_proc_file("/proc/loadavg").value_or(""));
    return fields.empty() ? 0 : static_cast<std::uint64_t>(fields.back());  // The newest pid.
  }
};

}  // namespace

std::unique_ptr<ProcessTree> process_tree() { return std::make_unique<LinuxProcessTree>(); }

}  // namespace pystack::platform
