#pragma once

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "arch/linux_calls.h"
#include "base/address.h"
#include "base/result.h"
#include "base/secrets.h"
#include "target/page_map.h"
#include "target/sleep_watch.h"

namespace pystack {

class NativeView;

struct ReadRequest {
  Address address = 0;
  std::span<std::byte> into;
  bool filled = false;
};

// A file that the target has mapped from its first byte, and that may therefore be an executable or a library.
struct MappedFile {
  Address start = 0;
  Address end = 0;
  std::string path;  // As the target named it. Only a hint: the path may lead to another file by now.
  bool is_executable = false;
};

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, CloseFile>;

// The signal that ended a process.
struct FatalSignal {
  int number = 0;
  std::string name;  // Such as "SIGSEGV".
  Pid tid = 0;       // The thread that took it.
};

// Why a thread is stopped: by a signal such as SIGSTOP, by a debugger, or by the cgroup freezer.
enum class StopReason : std::uint8_t { None, Signal, Tracer, Freezer };

// The time on a CPU that the system has charged so far.
struct CpuTimes {
  std::vector<std::pair<Pid, std::chrono::nanoseconds>> threads;
  std::optional<std::chrono::nanoseconds> process;  // With that of the threads that have ended.
};

// A user's id and primary group id.
struct Account {
  std::uint32_t user = 0;
  std::uint32_t group = 0;
};

// What we read Python stacks from: a live process, a core file, or a test's fixture. Nothing here can write to it.
class Target {
 public:
  Target() = default;
  Target(const Target&) = delete;
  Target& operator=(const Target&) = delete;
  virtual ~Target() = default;

  [[nodiscard]] virtual Pid pid() const = 0;
  [[nodiscard]] std::string command_line(Secrets secrets) const { return command_text(arguments(), secrets); }

  // Copies the ranges in order, with as few system calls as possible, and sets each request's `filled`. A range that is
  // not wholly mapped does not affect the others. Fails only with ProcessGone or Denied.
  virtual Read<void> read(std::span<ReadRequest> requests) = 0;

  [[nodiscard]] virtual Read<std::vector<MappedFile>> mapped_files() const = 0;

  // Opens the file that is actually mapped, even if its path now leads elsewhere. Returns null if that is not possible.
  [[nodiscard]] virtual File open(const MappedFile& file) const = 0;

  // Opens a regular file by a path as the target would resolve it, or returns null. May block on a hung file system.
  [[nodiscard]] virtual File open_path(const std::string& /*path*/) const { return nullptr; }

  // Whether the process may have written this file: false if it is another user's, or older than the process.
  [[nodiscard]] virtual bool may_have_written(std::FILE* /*file*/) const { return true; }

  // Whether we have descriptors to spare for keeping open a file that `open` or `open_path` has just given.
  [[nodiscard]] virtual bool may_keep_open(std::FILE* /*file*/) const { return true; }

  // Whether the address space that we opened is gone: the process has ended, or has become another program.
  [[nodiscard]] virtual bool was_replaced() const = 0;

  // Identifies the exec that made this address space, so a process and its forks have the same. 0 if it is not known.
  virtual std::uint64_t exec_id() { return 0; }

  // Translates a thread's id from the target's pid namespace (`own_id`, or 0 if unknown) or its `pthread_t` (`handle`)
  // to the id in our namespace. Returns 0 if that fails, and nullopt if the thread does not exist in this process
  // because it stayed behind in the parent at a fork.
  virtual std::optional<Pid> thread_id(Pid own_id, Address handle) = 0;

  // The id of the process's first thread.
  virtual Pid main_thread() { return pid(); }

  // Whether the thread is on a CPU or waits for one.
  virtual bool is_running(Pid tid) = 0;

  // The same in more detail, for a caller that asks at each tick.
  virtual CpuState cpu_state(Pid tid) { return is_running(tid) ? CpuState::Running : CpuState::Off; }

  // Brings `times`, which is empty or from the last call, up to date. False if the system does not say.
  virtual bool read_cpu_times(CpuTimes& /*times*/) { return false; }

  // Cheap enough to call at every tick. Nullopt once the process has ended.
  virtual std::optional<ResidentSize> resident_size() { return std::nullopt; }

  // Null if the system has none, or denies it to us.
  virtual std::unique_ptr<PageMap> open_page_map() { return nullptr; }

  // Whether `tid` is a main thread that had ended by the last `read` while other threads continue, as after
  // `pthread_exit`. Its PyThreadState and frames stay in the interpreter's list. Cheap enough to call for every thread
  // at every tick.
  virtual bool has_ended(Pid /*tid*/) { return false; }

  // A number that stays the same as long as the thread does not run. Returns nullopt while it runs, and 0 if the system
  // keeps no such counter.
  virtual std::optional<std::uint64_t> run_counter(Pid /*tid*/) { return 0; }

  // A cheaper `run_counter`, for callers that ask at every tick. Null if the system lacks it or denies it to us. The
  // watch of `kAllThreads` covers those that start later too. No watch may outlive the target.
  static constexpr Pid kAllThreads = -1;
  virtual std::unique_ptr<SleepWatch> watch_sleep(Pid /*tid*/) { return nullptr; }

  // The watch of one thread, with a `wait_key` if the system gives that. It costs the thread more at each switch.
  virtual std::unique_ptr<SleepWatch> watch_waits(Pid tid) { return watch_sleep(tid); }

  virtual KernelWait kernel_wait(Pid /*tid*/) { return {}; }

  // A cheaper `kernel_wait`, for callers that ask at every tick. It leaves out the descriptors.
  virtual KernelWait poll_wait(Pid tid) { return kernel_wait(tid); }

  // A warning for the user, if a limit on CPU time has held the process back since the first call. Otherwise empty.
  virtual std::string throttling() { return {}; }

  virtual StopReason stop_reason_of(Pid /*tid*/) { return StopReason::None; }

  // The user that the process ran as. Only core files provide this.
  [[nodiscard]] virtual std::optional<Account> account() const { return std::nullopt; }

  // Descriptions for the user, such as "TCP socket to 10.0.0.7:5432" and "process 4250 (make all)". The descriptor and
  // the pid are numbered as the target sees them.
  virtual std::string describe_descriptor(int descriptor);
  virtual std::string describe_child(Pid own_id, Secrets secrets);

  // Only a core file has one.
  [[nodiscard]] virtual std::optional<FatalSignal> fatal_signal() const { return std::nullopt; }

  // Warnings for the user about what could not be read so far, each with its remedy.
  [[nodiscard]] virtual std::vector<std::string> warnings() const { return {}; }

  // Pauses the threads that `choose` returns, calls `action` with those that stopped in time, and resumes them. They
  // also resume if our process dies meanwhile. A thread is skipped if a pause could harm it, or if that cannot be
  // checked. `choose` and `action` may be called on another thread.
  using ChooseThreads = std::function<std::vector<Pid>()>;
  using PausedAction = std::function<void(std::span<const Pid>)>;
  virtual void while_paused(const ChooseThreads& choose, const PausedAction& action) = 0;

  // Null if this target cannot be unwound. The view lives as long as the target.
  virtual NativeView* native_view() { return nullptr; }

  // What to tell the user after `Fault::Denied`.
  [[nodiscard]] virtual std::string explain_denial() const = 0;

  Read<void> read_into(Address address, std::span<std::byte> into);

  // `read_into`, for the decoders in src/arch, which do not know `Target`.
  MemoryReader memory_reader();

  // ProcessGone or Denied, as an error for the user.
  [[nodiscard]] virtual Error error_for(Fault fault) const;

 private:
  // The arguments of the command line. Where the system keeps it as one string, that is the only argument.
  [[nodiscard]] virtual std::vector<std::string> arguments() const = 0;
};

Error no_such_process(Pid pid);

}  // namespace pystack
