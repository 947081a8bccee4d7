#include "platform/linux/linux_target.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include "platform/linux/denial.h"
#include "platform/linux/pause.h"
#include "platform/linux/process_memory.h"
#include "platform/linux/procfs.h"
#include "platform/linux/threads.h"

namespace pystack::platform {
namespace {

constexpr std::size_t kMaxCommandLine = 200;

class LinuxTarget final : public Target {
 public:
  LinuxTarget(Pid pid, bool in_other_namespace) : pid_(pid), memory_(pid), threads_(pid, in_other_namespace, memory_) {}

  [[nodiscard]] Pid pid() const override { return pid_; }

  [[nodiscard]] std::string command_line() const override {
    std::string text = read_proc_file(proc_path(memory_.thread(), "cmdline")).value_or("");
    std::replace(text.begin(), text.end(), '\0', ' ');
    text.erase(text.find_last_not_of(' ') + 1);
    return text.size() > kMaxCommandLine ? text.substr(0, kMaxCommandLine) + "…" : text;
  }

  Read<void> read(std::span<ReadRequest> requests) override { return memory_.read(requests); }

  [[nodiscard]] Read<std::vector<MappedFile>> mapped_files() const override {
    TRY_SET(const std::string maps, read_proc_file(proc_path(memory_.thread(), "maps")));
    std::error_code ignored;
    return parse_mapped_files(maps,
                              std::filesystem::read_symlink(proc_path(memory_.thread(), "exe"), ignored).native());
  }

  [[nodiscard]] File open(const MappedFile& file) const override {
    // These links lead to the mapped file itself, deleted or not. No path that the target chose is ever followed.
    const std::string link = file.is_executable ? "exe" : fmt::format("map_files/{:x}-{:x}", file.start, file.end);
    const Descriptor handle(::open(proc_path(memory_.thread(), link).c_str(), O_PATH | O_CLOEXEC));
    struct stat status {};
    if (fstat(handle.get(), &status) != 0 || !S_ISREG(status.st_mode)) return nullptr;
    return File(std::fopen(fmt::format("/proc/self/fd/{}", handle.get()).c_str(), "rbe"));
  }

  // A child of vfork leaves its first address space to its parent, where it lives on.
  [[nodiscard]] bool was_replaced() const override {
    return memory_.was_replaced() || (was_forked_ && memory_.uses_file() && !threads_.is_forked());
  }

  std::optional<Pid> thread_id(Pid own_id, Address handle) override { return threads_.identify(own_id, handle); }
  bool is_running(Pid tid) override { return threads_.is_running(tid); }

  void while_paused(const ChooseThreads& choose, const PausedAction& action) override {
    platform::while_paused(pid_, choose, action);
  }

  [[nodiscard]] std::string explain_denial() const override {
    return platform::explain_denial(pid_, access_facts(pid_));
  }

 private:
  Pid pid_;
  ProcessMemory memory_;
  Threads threads_;
  bool was_forked_ = threads_.is_forked();
};

}  // namespace

Result<std::unique_ptr<Target>> open_process(Pid pid) {
  const Read<std::string> status = read_proc_file(proc_path(pid, "status"));
  if (!status && status.error() == Fault::Denied)
    return fail(ErrorKind::Denied, explain_denial(pid, access_facts(pid)));
  if (!status) return tl::make_unexpected(no_such_process(pid));
  const auto process = static_cast<Pid>(to_number(status_value(*status, "Tgid")));
  return std::make_unique<LinuxTarget>(process, to_ids(status_value(*status, "NSpid")).size() > 1);
}

}  // namespace pystack::platform
