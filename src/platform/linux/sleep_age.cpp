#include "platform/linux/sleep_age.h"

#include <sched.h>

#include <algorithm>

#include "platform/linux/procfs.h"

namespace pystack::platform {
namespace {

Duration steady_time() { return std::chrono::steady_clock::now().time_since_epoch(); }

// The line is "se.exec_start : 36449682.679973", in milliseconds. It is 0 just after a move to another CPU.
std::optional<Duration> exec_start_in(const std::string& path) {
  const std::string text = read_proc_file(path).value_or("");
  const std::size_t start = text.rfind("\nse.exec_start");
  if (start == std::string::npos) return std::nullopt;
  std::string_view line = std::string_view(text).substr(start + 1);
  line = take_line(line);
  line.remove_prefix(line.rfind(' ') + 1);
  const Duration time(to_number(line) * 1'000'000 + to_number(line.substr(line.find('.') + 1)));
  return time == Duration() ? std::nullopt : std::optional(time);
}

std::optional<Duration> offset_of(std::uint64_t cpu) {
  cpu_set_t before;
  cpu_set_t only;
  CPU_ZERO(&only);
  CPU_SET(cpu, &only);
  if (sched_getaffinity(0, sizeof before, &before) != 0 || sched_setaffinity(0, sizeof only, &only) != 0)
    return std::nullopt;
  timespec unused{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &unused);  // This brings our `exec_start` up to date.
  const std::optional<Duration> ours = exec_start_in("/proc/thread-self/sched");
  const Duration now = steady_time();
  sched_setaffinity(0, sizeof before, &before);
  return ours ? std::optional(*ours - now) : std::nullopt;
}

}  // namespace

std::optional<Duration> SleepAge::of(Pid pid, Pid tid) {
  const std::string stat = read_proc_file(task_path(pid, tid, "stat")).value_or("");
  if (fields_after_name(stat).starts_with('R')) return Duration();
  const std::optional<std::uint64_t> cpu = field_in(stat, StatField::Processor);
  if (!cpu) return std::nullopt;
  const auto [offset, is_new] = offsets_.try_emplace(*cpu);
  if (is_new) offset->second = offset_of(*cpu);
  const std::optional<Duration> start = exec_start_in(task_path(pid, tid, "sched"));
  if (!start || !offset->second) return std::nullopt;
  return std::max(steady_time() + *offset->second - *start, Duration());
}

}  // namespace pystack::platform
