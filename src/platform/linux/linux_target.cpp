#include "platform/linux/linux_target.h"

#include <fmt/format.h>

#include <filesystem>

#include "arch/interrupted_call.h"
#include "platform/linux/call_files.h"
#include "platform/linux/cpu_use.h"
#include "platform/linux/denial.h"
#include "platform/linux/descriptors.h"
#include "platform/linux/linux_native_view.h"
#include "platform/linux/pause.h"
#include "platform/linux/process_memory.h"
#include "platform/linux/process_sleep.h"
#include "platform/linux/procfs.h"
#include "platform/linux/resident_pages.h"
#include "platform/linux/scheduler_counts.h"
#include "platform/linux/switch_records.h"
#include "platform/linux/target_files.h"
#include "platform/linux/threads.h"
#include "platform/linux/throttling.h"
#include "platform/linux/wait_subjects.h"

namespace pystack::platform {
namespace {

Error out_of_descriptors(Pid pid) {
  return {ErrorKind::File, fmt::format("cannot read process {}: {}", pid, DescriptorShortage::explanation())};
}

class LinuxTarget final : public Target {
 public:
  LinuxTarget(Pid pid, bool in_other_namespace) : pid_(pid), memory_(pid), threads_(pid, in_other_namespace, memory_) {}

  [[nodiscard]] Pid pid() const override { return pid_; }

  [[nodiscard]] std::vector<std::string> arguments() const override { return arguments_of(memory_.thread()); }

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
    return open_regular(proc_path(memory_.thread(), link));
  }

  [[nodiscard]] File open_path(const std::string& path) const override {
    return open_in_root_of(memory_.thread(), path);
  }

  [[nodiscard]] bool may_have_written(std::FILE* file) const override { return could_be_written_by(pid_, file); }

  [[nodiscard]] bool may_keep_open(std::FILE* file) const override { return may_keep(fileno(file), Reopening::Costly); }

  // When a child of vfork calls exec, its old address space lives on in the parent, so /proc/PID/mem keeps working.
  // Only the PF_FORKNOEXEC flag shows that exec.
  [[nodiscard]] bool was_replaced() const override {
    return memory_.was_replaced() || (was_forked_ && memory_.uses_file() && !is_forked(pid_));
  }

  std::uint64_t exec_id() override { return memory_.exec_id(); }

  std::optional<Pid> thread_id(Pid own_id, Address handle) override { return threads_.identify(own_id, handle); }
  bool is_running(Pid tid) override { return threads_.state(tid) == 'R'; }
  CpuState cpu_state(Pid tid) override { return cpu_use_.state_of(tid); }
  bool read_cpu_times(CpuTimes& times) override { return cpu_use_.read_times(times); }

  std::optional<ResidentSize> resident_size() override { return read_resident_size(pid_, memory_.thread(), statm_); }
  std::unique_ptr<PageMap> open_page_map() override { return open_pagemap_file(memory_.thread()); }

  // process_vm_readv fails for a thread that has ended, and `memory_` then switches to another thread. Reads of
  // /proc/PID/mem do not fail, so in that case we check the thread's state.
  bool has_ended(Pid tid) override {
    return tid == pid_ && (memory_.thread() != pid_ || (memory_.uses_file() && threads_.state(pid_) == 'Z'));
  }

  std::optional<std::uint64_t> run_counter(Pid tid) override {
    Descriptor file;
    const std::uint64_t arrivals = read_schedstat(pid_, tid, file).arrivals;
    return is_running(tid) ? std::nullopt : std::optional(arrivals);
  }

  std::unique_ptr<SleepWatch> watch_sleep(Pid tid) override {
    return tid == kAllThreads ? watch_process_sleep(pid_, switches_) : switches_.watch(tid);
  }

  std::unique_ptr<SleepWatch> watch_waits(Pid tid) override { return switches_.watch(tid, true); }

  KernelWait kernel_wait(Pid tid) override {
    Descriptor descriptor;
    return wait_in(tid, calls_.syscall(tid, descriptor), memory_reader());
  }

  KernelWait poll_wait(Pid tid) override {
    if (syscall_files_.size() > kMaxSyscallFiles) syscall_files_.clear();  // Most of those threads have ended.
    return wait_in(tid, calls_.syscall(tid, syscall_files_[static_cast<std::uint64_t>(tid)]), nullptr);
  }

  std::string throttling() override {
    if (!throttling_) throttling_.emplace(read_proc_file(proc_path(pid_, "cgroup")).value_or(""), "/sys/fs/cgroup");
    return throttling_->warning();
  }

  StopReason stop_reason_of(Pid tid) override { return threads_.stop_reason_of(tid); }

  std::string describe_descriptor(int descriptor) override {
    const std::string text = subjects_.descriptor(descriptor);
    return text.empty() ? Target::describe_descriptor(descriptor) : text;
  }

  std::string describe_child(Pid own_id, Secrets secrets) override {
    const std::string text = subjects_.child(own_id, secrets);
    return text.empty() ? Target::describe_child(0, secrets) : text;
  }

  void while_paused(const ChooseThreads& choose, const PausedAction& action) override {
    pauser_.while_paused(choose, action);
  }

  NativeView* native_view() override {
    pauser_.keep_tracer();
    if (!native_view_) native_view_ = open_native_view(pid_, memory_, calls_, pauser_.guard());
    return native_view_.get();
  }

  [[nodiscard]] std::string explain_denial() const override {
    return platform::explain_denial(pid_, access_facts(pid_));
  }

  [[nodiscard]] Error error_for(Fault fault) const override {
    return shortage_.has_occurred() && process_exists(pid_) ? out_of_descriptors(pid_) : Target::error_for(fault);
  }

  [[nodiscard]] std::vector<std::string> warnings() const override {
    std::vector<std::string> warnings = calls_.warnings();
    if (shortage_.has_occurred()) warnings.push_back(DescriptorShortage::warning());
    return warnings;
  }

 private:
  static constexpr std::size_t kMaxSyscallFiles = 512;

  // Without `read_descriptors`, it also does without the thread's state where the call tells what it waits for.
  KernelWait wait_in(Pid tid, const SyscallFile& file, const MemoryReader& read_descriptors) {
    using Kind = KernelWait::Kind;
    if (file.state == SyscallFile::State::Running) return {Kind::None};
    const bool is_blocked = file.state == SyscallFile::State::Blocked;
    KernelWait wait;
    if (is_blocked && (file.call.number >= 0 || !may_hide_linux_call(file.pc, memory_reader()))) {
      wait = wait_in_linux_call(file.call, read_descriptors);
    }
    if (wait.kind == Kind::Futex || wait.kind == Kind::Sleep || (!read_descriptors && !wait.call.empty())) return wait;
    const char state = threads_.state(tid);
    if (state == 'R' && !is_blocked) wait.kind = Kind::None;
    wait.uninterruptible = state == 'D';
    return wait;
  }

  Pid pid_;
  DescriptorShortage shortage_;
  mutable ProcessMemory memory_;  // Mutable, since even `was_replaced` may switch to reading through another thread.
  Threads threads_;
  CpuUse cpu_use_{pid_};
  Descriptor statm_;
  SwitchRecords switches_{pid_};
  WaitSubjects subjects_{pid_};
  CallFiles calls_{pid_};
  IntegerMap<Descriptor> syscall_files_;  // By the thread's id.
  std::optional<Throttling> throttling_;
  Pauser pauser_{pid_, calls_};
  std::unique_ptr<NativeView> native_view_;
  bool was_forked_ = is_forked(pid_);
};

}  // namespace

Result<std::unique_ptr<Target>> open_process(Pid pid) {
  const DescriptorShortage shortage;
  Read<std::string> status = read_proc_file(proc_path(pid, "status"));
  // The file may be missing for a moment while a thread other than the first calls exec.
  if (!status) status = read_proc_file(proc_path(pid, "status"));
  if (!status && !process_exists(pid)) return tl::make_unexpected(no_such_process(pid));
  if (!status && shortage.has_occurred()) return tl::make_unexpected(out_of_descriptors(pid));
  if (!status) return fail(ErrorKind::Denied, explain_denial(pid, access_facts(pid)));
  const auto process = static_cast<Pid>(to_number(status_value(*status, "Tgid")));
  return std::make_unique<LinuxTarget>(process, to_ids(status_value(*status, "NSpid")).size() > 1);
}

}  // namespace pystack::platform
