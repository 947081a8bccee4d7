// A process sleeps for as long as each of its threads does. Only a thread that runs can start another, end, or call
// exec, so the list of threads needs a check only after one has run.
#include "platform/linux/process_sleep.h"

#include <sys/stat.h>

#include <algorithm>

#include "platform/linux/procfs.h"
#include "platform/linux/scheduler_counts.h"
#include "platform/linux/threads.h"

namespace pystack::platform {
namespace {

// More would take too great a part of the locked memory that all processes share.
constexpr std::size_t kMaxThreads = 64;

// To poll more costs about as much as to read the stacks.
constexpr std::ptrdiff_t kMaxPolled = 8;

// For a thread without `SwitchRecords`, at the price of a system call for each look. The count of its arrivals on a CPU
// rises the moment that it gets one, unlike its time there.
class PolledWatch final : public SleepWatch {
 public:
  PolledWatch(Pid pid, Pid tid) : pid_(pid), tid_(tid), seen_(read_schedstat(pid, tid, file_)) {}

  // False if the kernel keeps no counts, or we have no descriptor to spare.
  [[nodiscard]] bool works() const { return file_ && seen_.arrivals != 0; }

  std::optional<std::uint64_t> run_counter() override {
    const Schedstat now = read_schedstat(pid_, tid_, file_);
    if (now != seen_ || !sleeps_) {
      seen_ = now;
      Descriptor status;
      const Departures departures = read_departures(pid_, tid_, status);
      sleeps_ = now.arrivals != 0 && !departures.is_runnable && departures.count() >= now.arrivals;
    }
    return sleeps_ ? std::optional(now.arrivals + now.nanoseconds) : std::nullopt;
  }

 private:
  Pid pid_;
  Pid tid_;
  Descriptor file_;
  Schedstat seen_;
  bool sleeps_ = false;  // It has left the CPU since the last arrival in `seen_`.
};

class ProcessWatch final : public SleepWatch {
 public:
  ProcessWatch(Pid pid, SwitchRecords& records) : pid_(pid), records_(records) {}

  // False, and watches nothing from then on, unless every thread can be watched.
  bool watch_new_threads() {
    const std::vector<Pid> tids = thread_ids(pid_);
    std::erase_if(threads_, [&](const Thread& known) { return std::count(tids.begin(), tids.end(), known.tid) == 0; });
    if (tids.size() > kMaxThreads || !std::all_of(tids.begin(), tids.end(), [&](Pid tid) { return watch(tid); }))
      threads_.clear();
    return !threads_.empty();
  }

  std::optional<std::uint64_t> run_counter() override {
    if (threads_.empty()) return std::nullopt;
    for (Thread& thread : threads_) {
      // Each ring costs a miss of the cache. Without a call between them, those overlap.
      if (thread.head != nullptr && thread.counter == std::uint64_t{*thread.head}) continue;
      const std::optional<std::uint64_t> counter = thread.watch->run_counter();
      if (counter != thread.counter) has_run_ = true;
      thread.counter = counter;
      if (counter) continue;
      // A thread that has ended is never seen to leave its CPU.
      if (!is_thread_of(pid_, thread.tid)) watch_new_threads();
      return std::nullopt;
    }
    if (!has_run_) return counter_;
    // If one runs while we count, the next call sees that, and returns another number.
    if (count_threads() != threads_.size()) {
      watch_new_threads();
      return std::nullopt;
    }
    has_run_ = false;
    return ++counter_;
  }

 private:
  struct Thread {
    Pid tid;
    const volatile __u64* head;  // Of its ring. Null if it is polled.
    std::unique_ptr<SleepWatch> watch;
    std::optional<std::uint64_t> counter{};
  };

  bool watch(Pid tid) {
    if (std::any_of(threads_.begin(), threads_.end(), [&](const Thread& known) { return known.tid == tid; }))
      return true;
    if (std::unique_ptr<RecordedWatch> recorded = records_.watch(tid)) {
      threads_.push_back({tid, recorded->ring().head_location(), std::move(recorded)});
      return true;
    }
    auto polled = std::make_unique<PolledWatch>(pid_, tid);
    if (!polled->works()) return !is_thread_of(pid_, tid);
    threads_.push_back({tid, nullptr, std::move(polled)});
    return std::count_if(threads_.begin(), threads_.end(), [](const Thread& next) { return next.head == nullptr; }) <=
           kMaxPolled;
  }

  // /proc/PID/task has a link for each thread, beside the two of every folder.
  [[nodiscard]] std::size_t count_threads() const {
    struct stat folder {};
    return stat(folder_.c_str(), &folder) == 0 ? folder.st_nlink - 2 : 0;
  }

  Pid pid_;
  SwitchRecords& records_;
  std::string folder_ = proc_path(pid_, "task");
  std::vector<Thread> threads_;
  std::uint64_t counter_ = 0;
  bool has_run_ = true;  // Since `counter_` last rose.
};

}  // namespace

std::unique_ptr<SleepWatch> watch_process_sleep(Pid pid, SwitchRecords& records) {
  auto watch = std::make_unique<ProcessWatch>(pid, records);
  return watch->watch_new_threads() ? std::move(watch) : nullptr;
}

}  // namespace pystack::platform
