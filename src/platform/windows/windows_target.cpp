#include "platform/windows/windows_target.h"

#include "platform/windows/system.h"
// This needs windows.h.
#include <psapi.h>

#include <algorithm>
#include <list>

#include "platform/source_files.h"
#include "platform/windows/suspension.h"
#include "platform/windows/threads.h"

namespace pystack::platform {
namespace {

// On Windows, only a suspension gives a thread's registers, and a suspension itself makes the thread run. So we never
// know that a thread has been idle, and `progress` changes at every poll.
class WindowsNativeView final : public NativeView {
 public:
  WindowsNativeView(const Process& process, Threads& threads) : process_(process), threads_(threads) {}

  std::map<Pid, cpu::Registers> paused;

  [[nodiscard]] Read<std::vector<Mapping>> mappings() const override { return process_.mappings(); }

  std::span<const ThreadStatus> poll_threads(bool /*with_runnable*/) override {
    std::vector<Pid> ids = threads_.list();
    std::sort(ids.begin(), ids.end());
    statuses_.clear();
    for (const Pid tid : ids) {
      if (const std::optional<ThreadStatus> status = status_of(tid)) statuses_.push_back(*status);
    }
    return statuses_;
  }

  std::optional<ThreadStatus> status_of(Pid tid) override {
    if (threads_.find(tid) == nullptr) return std::nullopt;
    return ThreadStatus{tid, ++progress_, threads_.is_running(tid)};
  }

  [[nodiscard]] std::optional<cpu::Registers> registers_of(Pid tid) const override {
    const auto found = paused.find(tid);
    return found == paused.end() ? std::nullopt : std::optional(found->second);
  }

  [[nodiscard]] std::string name_of(Pid tid) const override { return threads_.name_of(tid); }
  [[nodiscard]] Pid own_pid() const override { return process_.pid(); }

 private:
  const Process& process_;
  Threads& threads_;
  std::vector<ThreadStatus> statuses_;
  std::uint64_t progress_ = 0;
};

class WindowsTarget final : public Target {
 public:
  explicit WindowsTarget(Process process) : process_(std::move(process)) {}

  [[nodiscard]] Pid pid() const override { return process_.pid(); }
  [[nodiscard]] std::vector<std::string> arguments() const override { return {process_.command_line()}; }
  Read<void> read(std::span<ReadRequest> requests) override { return process_.read(requests); }

  [[nodiscard]] Read<std::vector<MappedFile>> mapped_files() const override {
    TRY_SET(const std::vector<Mapping> mappings, process_.mappings());
    std::vector<MappedFile> files;
    for (const Mapping& mapping : mappings) {
      if (mapping.file != 0 && mapping.offset == 0)
        files.push_back({mapping.start, mapping.end, mapping.path, mapping.is_program});
    }
    return files;
  }

  // PE images are read from the target's memory, so no file is needed.
  [[nodiscard]] File open(const MappedFile& /*file*/) const override { return nullptr; }

  [[nodiscard]] File open_path(const std::string& path) const override {
    const std::optional<SourceFiles> files = source_files_of(pid());
    std::optional<SourceFiles::Found> found = files ? files->open(path) : std::nullopt;
    return found ? std::move(found->file) : nullptr;
  }

  [[nodiscard]] bool was_replaced() const override { return process_.has_ended(); }

  // On Windows, a thread's `threading.get_ident()` is its thread id.
  std::optional<Pid> thread_id(Pid own_id, Address handle) override {
    return own_id != 0 ? own_id : static_cast<Pid>(handle);
  }

  Pid main_thread() override {
    if (main_thread_ != 0) return main_thread_;
    const std::vector<Pid> ids = threads_.list();
    return main_thread_ = ids.empty() ? 0 : ids.front();
  }

  bool is_running(Pid tid) override { return threads_.is_running(tid); }

  bool read_cpu_times(CpuTimes& times) override {
    times.threads.clear();
    for (const Pid tid : threads_.list()) {
      if (const std::optional<Duration> time = threads_.cpu_time_of(tid)) times.threads.emplace_back(tid, *time);
    }
    return !times.threads.empty();
  }

  std::optional<ResidentSize> resident_size() override {
    PROCESS_MEMORY_COUNTERS counters{};
    if (was_replaced() || !GetProcessMemoryInfo(process_.handle(), &counters, sizeof counters)) return std::nullopt;
    return ResidentSize{counters.WorkingSetSize, counters.WorkingSetSize};
  }

  void while_paused(const ChooseThreads& choose, const PausedAction& action) override {
    const bool may_suspend = Suspension::prepare();
    struct Held {
      Held(DWORD pid, DWORD id, Handle opened)
          : tid(id), thread(std::move(opened)), suspension(pid, id, thread.get()) {}

      Pid tid;
      Handle thread;
      Suspension suspension;
    };
    std::list<Held> held;
    for (const Pid tid : choose()) {
      // The library may be reading its own process.
      if (!may_suspend || pid() == GetCurrentProcessId()) break;
      Handle thread = threads_.open(tid, Suspension::kRights | THREAD_GET_CONTEXT);
      if (thread) held.emplace_back(static_cast<DWORD>(pid()), static_cast<DWORD>(tid), std::move(thread));
    }
    std::vector<Pid> stopped;
    view_.paused.clear();
    for (const Held& next : held) {
      const auto registers = next.suspension.holds() ? registers_of(next.thread.get()) : std::nullopt;
      if (!registers) continue;
      view_.paused[next.tid] = *registers;
      stopped.push_back(next.tid);
    }
    action(stopped);
  }

  NativeView* native_view() override { return &view_; }

  [[nodiscard]] std::string explain_denial() const override { return platform::explain_denial(pid()); }

 private:
  Process process_;
  Threads threads_{process_};
  WindowsNativeView view_{process_, threads_};
  Pid main_thread_ = 0;
};

}  // namespace

Result<std::unique_ptr<Target>> open_process(Pid pid) {
  Read<Process> process = Process::open(pid);
  if (process) return std::make_unique<WindowsTarget>(std::move(*process));
  if (process.error() == Fault::Denied) return fail(ErrorKind::Denied, explain_denial(pid));
  return tl::make_unexpected(no_such_process(pid));
}

}  // namespace pystack::platform
