#include "platform/linux/cpu_use.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "platform/linux/procfs.h"

namespace pystack::platform {
namespace {

// `se.exec_start` in `sched`: when the thread was last seen on a CPU, in milliseconds of the scheduler's clock.
std::optional<double> last_run(Pid pid, Pid tid, Descriptor& file) {
  std::array<char, 256> buffer{};
  std::string_view text = poll_task_file(pid, tid, "sched", file, buffer);
  const std::size_t place = text.find("\nse.exec_start");
  if (place == std::string_view::npos) return std::nullopt;
  text.remove_prefix(place + 1);
  take_word(text);
  take_word(text);  // The colon.
  double milliseconds = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), milliseconds).ec != std::errc()) return std::nullopt;
  return milliseconds;
}

}  // namespace

// Whether the thread left its CPU as we got ours. Not known if the kernel has no `sched` files.
std::optional<bool> CpuUse::ran_until_we_woke(Pid tid, Thread& thread) {
  constexpr double kSameInstant = 0.1;  // In milliseconds.
  const std::optional<double> ours = last_run(getpid(), gettid(), own_sched_file_);
  const std::optional<double> theirs = ours ? last_run(pid_, tid, thread.sched_file) : std::nullopt;
  if (!theirs) return std::nullopt;
  return std::abs(*ours - *theirs) < kSameInstant;
}

// The state R covers a thread on a CPU and one in the run queue. The counts tell them apart: a thread that is on a CPU
// has arrived there once more than it has left.
CpuState CpuUse::state_of(Pid tid) {
  Thread& thread = threads_[static_cast<std::uint64_t>(tid)];
  const Schedstat statistics = read_schedstat(pid_, tid, thread.schedstat_file);
  const bool is_counted = statistics.arrivals != 0;
  // Leaving a CPU adds to the time, and getting one to the arrivals.
  if (thread.is_known && is_counted && statistics == thread.statistics) {
    return thread.is_on_cpu ? CpuState::Running : CpuState::Off;
  }

  const Departures departures = read_departures(pid_, tid, thread.status_file);
  const bool has_slept = departures.sleeps != thread.departures.sleeps;
  const bool was_preempted = departures.preemptions != thread.departures.preemptions;
  const bool has_stayed = thread.is_known && !has_slept && !was_preempted;

  thread.statistics = statistics;
  thread.departures = departures;
  thread.is_known = true;
  thread.is_on_cpu = departures.is_runnable && (!is_counted || has_stayed || statistics.arrivals > departures.count());
  if (thread.is_on_cpu) return CpuState::Running;
  if (!departures.is_runnable) return CpuState::Off;
  if (!was_preempted) return CpuState::Woken;
  if (const std::optional<bool> is_by_us = ran_until_we_woke(tid, thread)) {
    return *is_by_us ? CpuState::Preempted : CpuState::Queued;
  }
  return has_slept ? CpuState::PreemptedOrWoken : CpuState::Preempted;
}

bool CpuUse::read_times(CpuTimes& times) {
  const std::optional<Duration> of_process = clock_.time();
  // The process's clock is the sum over its threads, so if it has not moved, none has.
  if (of_process && of_process == times.process) return true;
  times.process = of_process;
  times.threads.clear();
  std::vector<Pid> ids = thread_ids(pid_);
  for (const Pid tid : ids) {
    const Schedstat statistics = read_schedstat(pid_, tid, threads_[static_cast<std::uint64_t>(tid)].schedstat_file);
    if (statistics.arrivals != 0) times.threads.emplace_back(tid, Duration(statistics.nanoseconds));
  }
  std::sort(ids.begin(), ids.end());
  for (auto entry = threads_.begin(); entry != threads_.end();) {
    const bool is_alive = std::binary_search(ids.begin(), ids.end(), static_cast<Pid>(entry->first));
    entry = is_alive ? std::next(entry) : threads_.erase(entry);
  }
  return of_process || !times.threads.empty();
}

}  // namespace pystack::platform
