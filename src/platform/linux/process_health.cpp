#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <array>
#include <cstring>

#include "platform/kernel_views.h"
#include "platform/linux/cgroups.h"
#include "platform/linux/descriptors.h"
#include "platform/linux/procfs.h"
#include "platform/linux/resident_pages.h"

namespace pystack::platform {
namespace {

// The first version of `struct pidfd_info`, which older headers lack. From Linux 6.15 it has the status of a process
// that its parent has reaped.
struct PidfdInfo {
  static constexpr std::uint64_t kExit = 1 << 3;

  std::uint64_t mask = kExit;
  std::array<std::uint32_t, 13> others{};
  std::int32_t exit_code = 0;
};
constexpr unsigned kPidfdGetInfo = _IOWR(0xFF, 11, PidfdInfo);

Ending ending_of(int wait_status) {
  if (!WIFSIGNALED(wait_status)) return {WEXITSTATUS(wait_status)};
  const int signal = WTERMSIG(wait_status);
  return {std::nullopt, signal, name_of_linux_signal(signal)};
}

class LinuxProcessHealth final : public ProcessHealth {
 public:
  explicit LinuxProcessHealth(Pid pid) : pid_(pid), handle_(static_cast<int>(syscall(SYS_pidfd_open, pid, 0))) {
    if (handle_ && !may_keep(handle_.get(), Reopening::Costly)) handle_ = Descriptor();
  }

  [[nodiscard]] bool tells_endings() const override { return true; }

  std::optional<Ending> ending() override {
    // A first thread that ends before the others is a zombie too.
    const std::string stat = read_proc_file(proc_path(pid_, "stat")).value_or("");
    if (fields_after_name(stat).starts_with('Z') && field_in(stat, StatField::Threads) == 1U)
      return ending_of(static_cast<int>(field_in(stat, StatField::ExitCode).value_or(0)));
    const bool is_gone = !process_exists(pid_);
    PidfdInfo info;
    if (ioctl(handle_.get(), kPidfdGetInfo, &info) == 0 && (info.mask & PidfdInfo::kExit) != 0)
      return ending_of(info.exit_code);
    return is_gone ? std::optional(Ending()) : std::nullopt;
  }

  std::optional<std::uint64_t> resident_memory() override {
    Descriptor statm;
    const std::optional<ResidentSize> size = read_resident_size(pid_, live_thread(pid_), statm);
    return size ? std::optional(size->total) : std::nullopt;
  }

  std::optional<MemoryLimit> memory_limit() override {
    return tightest_memory_limit(
        cgroups_for("memory", read_proc_file(proc_path(pid_, "cgroup")).value_or(""), "/sys/fs/cgroup"));
  }

 private:
  Pid pid_;
  Descriptor handle_;
};

}  // namespace

std::unique_ptr<ProcessHealth> health_of(Pid pid) { return std::make_unique<LinuxProcessHealth>(pid); }

}  // namespace pystack::platform
