#include "platform/linux/cpu_use.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <ctime>

#include "platform/linux/procfs.h"

namespace pystack::platform {
namespace {

// The counts of switches are the last lines of `status`, after the list of groups and the masks of CPUs.
constexpr std::size_t kLongestStatus = 1 << 16;

std::optional<Duration> time_of_process(Pid pid) {
  clockid_t clock{};
  timespec time{};
  if (clock_getcpuclockid(static_cast<pid_t>(pid), &clock) != 0 || clock_gettime(clock, &time) != 0)
    return std::nullopt;
  return std::chrono::seconds(time.tv_sec) + Duration(time.tv_nsec);
}

std::uint64_t number_at(std::string_view status, std::string_view key) {
  std::string_view value = status_value(status, key);
  return to_number(take_word(value));
}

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

CpuUse::Statistics CpuUse::read_statistics(Pid tid, Thread& thread) const {
  std::array<char, 96> buffer{};
  std::string_view text = poll_task_file(pid_, tid, "schedstat", thread.schedstat_file, buffer);
  const std::uint64_t nanoseconds = to_number(take_word(text));
  take_word(text);
  return {nanoseconds, to_number(take_word(text))};
}

// The state R covers a thread on a CPU and one in the run queue. The counts tell them apart: a thread that is on a CPU
// has arrived there once more than it has left.
CpuState CpuUse::state_of(Pid tid) {
  Thread& thread = threads_[static_cast<std::uint64_t>(tid)];
  const Statistics statistics = read_statistics(tid, thread);
  const bool is_counted = statistics.arrivals != 0;
  // Leaving a CPU adds to the time, and getting one to the arrivals.
  if (thread.is_known && is_counted && statistics == thread.statistics) {
    return thread.is_on_cpu ? CpuState::Running : CpuState::Off;
  }

  status_text_.resize(kLongestStatus);
  const std::string_view status = poll_task_file(pid_, tid, "status", thread.status_file, status_text_);
  std::string_view state = status_value(status, "State");
  const bool is_runnable = take_word(state) == "R";
  const std::uint64_t sleeps = number_at(status, "voluntary_ctxt_switches");
  const std::uint64_t preemptions = number_at(status, "nonvoluntary_ctxt_switches");
  const bool has_slept = sleeps != thread.sleeps;
  const bool was_preempted = preemptions != thread.preemptions;
  const bool has_stayed = thread.is_known && !has_slept && !was_preempted;

  thread.statistics = statistics;
  thread.sleeps = sleeps;
  thread.preemptions = preemptions;
  thread.is_known = true;
  thread.is_on_cpu = is_runnable && (!is_counted || has_stayed || statistics.arrivals > sleeps + preemptions);
  if (thread.is_on_cpu) return CpuState::Running;
  if (!is_runnable) return CpuState::Off;
  if (!was_preempted) return CpuState::Woken;
  if (const std::optional<bool> is_by_us = ran_until_we_woke(tid, thread)) {
    return *is_by_us ? CpuState::Preempted : CpuState::Queued;
  }
  return has_slept ? CpuState::PreemptedOrWoken : CpuState::Preempted;
}

bool CpuUse::read_times(CpuTimes& times) {
  const std::optional<Duration> of_process = time_of_process(pid_);
  // The process's clock is the sum over its threads, so if it has not moved, none has.
  if (of_process && of_process == times.process) return true;
  times.process = of_process;
  times.threads.clear();
  std::vector<Pid> ids = thread_ids(pid_);
  for (const Pid tid : ids) {
    const Statistics statistics = read_statistics(tid, threads_[static_cast<std::uint64_t>(tid)]);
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
