// Without disturbing a thread, its `schedstat` file tells whether it has run, and its `syscall` file where it is
// blocked. Each read costs microseconds, so in a process with many threads we poll only those that ran recently. The
// process's CPU clock is the sum over all its threads, so one read of it tells whether any of the others has run.
#include "platform/linux/linux_native_view.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <chrono>
#include <filesystem>

#include "platform/linux/descriptors.h"
#include "platform/linux/pause.h"
#include "platform/linux/perf_sampler.h"
#include "platform/linux/procfs.h"
#include "platform/linux/scheduler_counts.h"

namespace pystack::platform {
namespace {

using std::chrono::steady_clock;

constexpr std::size_t kAlwaysPolled = 16;  // With at most this many threads, all are polled every time.
constexpr auto kActivePeriod = std::chrono::seconds(1);

class LinuxNativeView final : public NativeView {
 public:
  LinuxNativeView(Pid pid, const ProcessMemory& memory, CallFiles& calls, PauseGuard& guard)
      : pid_(pid), memory_(memory), calls_(calls), guard_(guard), folder_(open_for_reading(folder_path_)) {
    if (folder_ && !may_keep(folder_.get(), Reopening::Cheap)) folder_ = Descriptor();
  }

  [[nodiscard]] Read<std::vector<Mapping>> mappings() const override {
    TRY_SET(const std::string maps, read_proc_file(proc_path(memory_.thread(), "maps")));
    std::error_code ignored;
    const auto link = [&](const char* name) {
      return std::filesystem::read_symlink(proc_path(memory_.thread(), name), ignored).native();
    };
    std::vector<Mapping> mappings = parse_mappings(maps, link("exe"));
    // If the process is in a chroot, `maps` shows paths from our root. Make them relative to the process's.
    const std::string root = link("root") + '/';
    for (Mapping& mapping : mappings) {
      if (mapping.path.starts_with(root)) mapping.path.erase(0, root.size() - 1);
    }
    return mappings;
  }

  [[nodiscard]] std::string identity_of(std::FILE* file) const override {
    struct stat status {};
    fstat(fileno(file), &status);
    return fmt::format("{} {} {} {}.{}", status.st_dev, status.st_ino, status.st_size, status.st_mtim.tv_sec,
                       status.st_mtim.tv_nsec);
  }

  std::span<const ThreadStatus> poll_threads(bool with_runnable) override {
    now_ = steady_clock::now();
    sampler_.close_unused(now_);
    struct stat folder {};
    folder_ ? fstat(folder_.get(), &folder) : stat(folder_path_.c_str(), &folder);
    // The link count of /proc/PID/task changes with the number of threads.
    if (std::exchange(links_, folder.st_nlink) != folder.st_nlink) list_is_stale_ = true;
    const bool polls_all = list_is_stale_ || threads_.size() <= kAlwaysPolled || !idle_threads_have_not_run();
    if (list_is_stale_) list_threads();
    const std::uint64_t total = polls_all && threads_.size() > kAlwaysPolled ? process_time() : 0;
    for (Thread& thread : threads_) {
      const bool is_active = now_ < thread.active_until;
      if (polls_all || is_active) update(thread, with_runnable && is_active);
    }
    if (polls_all) time_of_ended_ = total - time_of_threads();
    statuses_.clear();
    for (const Thread& thread : threads_) {
      if (thread.alive) statuses_.push_back(thread.status);
    }
    return statuses_;
  }

  std::optional<ThreadStatus> status_of(Pid tid) override {
    const auto thread = std::partition_point(threads_.begin(), threads_.end(),
                                             [&](const Thread& next) { return next.status.tid < tid; });
    if (thread == threads_.end() || thread->status.tid != tid) return std::nullopt;
    update(*thread, false);
    return thread->alive ? std::optional(thread->status) : std::nullopt;
  }

  [[nodiscard]] std::optional<cpu::Registers> registers_of(Pid tid) const override { return paused_registers(tid); }

  StackSampler* sampler() override { return &sampler_; }

  [[nodiscard]] std::string name_of(Pid tid) const override {
    std::string name = read_proc_file(task_path(pid_, tid, "comm")).value_or("");
    if (name.ends_with('\n')) name.pop_back();
    return name;
  }

  [[nodiscard]] Pid own_pid() const override {
    const std::string status = read_proc_file(proc_path(pid_, "status")).value_or("");
    const std::vector<Pid> ids = to_ids(status_value(status, "NSpid"));
    return ids.empty() ? pid_ : ids.back();
  }

 private:
  struct Thread {
    ThreadStatus status;
    Descriptor statistics;
    Descriptor call;
    std::uint64_t time = 0;   // Nanoseconds on a CPU, updated at scheduler ticks and context switches.
    std::uint64_t turns = 0;  // How many times the thread has been put on a CPU.
    steady_clock::time_point active_until;
    bool alive = true;
  };

  [[nodiscard]] std::uint64_t process_time() const {
    return static_cast<std::uint64_t>(clock_.time().value_or(Duration()).count());
  }

  [[nodiscard]] std::uint64_t time_of_threads() const {
    std::uint64_t sum = 0;
    for (const Thread& thread : threads_) sum += thread.time;
    return sum;
  }

  // Whether the process's CPU clock equals the sum of the threads' known times. The clock is read after the active
  // threads, so if one of them runs in between, the only effect is that we poll the idle threads needlessly.
  bool idle_threads_have_not_run() {
    for (int tries = 0; tries < 2; ++tries) {
      std::uint64_t sum = time_of_ended_;
      for (Thread& thread : threads_)
        sum += now_ < thread.active_until ? read_statistics(thread).nanoseconds : thread.time;
      if (const std::uint64_t total = process_time(); total == sum) return total != 0;
    }
    return false;
  }

  void list_threads() {
    std::vector<Pid> tids = thread_ids(pid_);
    list_is_stale_ = tids.empty();  // /proc/PID/task could not be read.
    std::sort(tids.begin(), tids.end());
    std::vector<Thread> threads(tids.size());
    auto known = threads_.begin();
    for (std::size_t index = 0; index < tids.size(); ++index) {
      while (known != threads_.end() && known->status.tid < tids[index]) ++known;
      if (known != threads_.end() && known->status.tid == tids[index] && known->alive) {
        threads[index] = std::move(*known);
      }
      threads[index].status.tid = tids[index];
    }
    threads_ = std::move(threads);
  }

  Schedstat read_statistics(Thread& thread) const { return read_schedstat(pid_, thread.status.tid, thread.statistics); }

  void update(Thread& thread, bool even_if_idle) {
    if (!thread.alive) return;
    const auto [time, turns] = read_statistics(thread);
    const bool is_new = thread.status.progress == 0;
    const bool ran = turns == 0 || time != thread.time || turns != thread.turns || thread.status.running;
    thread.time = time;
    thread.turns = turns;
    if (!ran && !even_if_idle) return;
    read_call(thread);
    if (!thread.status.running && !ran) return;
    ++thread.status.progress;
    if (!is_new || thread.status.running) thread.active_until = now_ + kActivePeriod;
  }

  void read_call(Thread& thread) {
    ThreadStatus& status = thread.status;
    status = {status.tid, status.progress};
    const SyscallFile file = calls_.syscall(status.tid, thread.call);
    status.pause_is_unsafe = guard_.pause_is_unsafe(status.tid, file);
    if (file.state == SyscallFile::State::Unknown) {
      const std::string stat = read_proc_file(task_path(pid_, status.tid, "stat")).value_or("");
      const std::string_view state = fields_after_name(stat).substr(0, 1);
      thread.alive = !state.empty() && state != "Z" && state != "X";
      list_is_stale_ = list_is_stale_ || state.empty();
      status.running = state == "R";
      status.is_unchecked = true;
      return;
    }
    status.running = file.state == SyscallFile::State::Running;
    if (status.running) return;
    status.sp = file.sp;
    status.pc = file.pc;
    // Exiting threads and kernel workers, such as io_uring's, have no user stack to unwind.
    thread.alive = status.pc != 0 && status.sp != 0;
  }

  Pid pid_;
  const ProcessMemory& memory_;
  CallFiles& calls_;
  PauseGuard& guard_;
  PerfSampler sampler_{pid_};
  std::string folder_path_ = proc_path(pid_, "task");
  Descriptor folder_;
  ProcessClock clock_{pid_};

  std::vector<Thread> threads_;
  std::vector<ThreadStatus> statuses_;
  nlink_t links_ = 0;
  bool list_is_stale_ = true;
  std::uint64_t time_of_ended_ = 0;
  steady_clock::time_point now_;
};

}  // namespace

std::unique_ptr<NativeView> open_native_view(Pid pid, const ProcessMemory& memory, CallFiles& calls,
                                             PauseGuard& guard) {
  return std::make_unique<LinuxNativeView>(pid, memory, calls, guard);
}

}  // namespace pystack::platform
