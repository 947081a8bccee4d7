#include "platform/linux/scheduler_counts.h"

#include <array>

#include "platform/linux/procfs.h"

namespace pystack::platform {

Schedstat read_schedstat(Pid pid, Pid tid, Descriptor& kept) {
  std::array<char, 96> buffer;
  std::string_view text = poll_task_file(pid, tid, "schedstat", kept, buffer);
  const std::uint64_t nanoseconds = to_number(take_word(text));
  take_word(text);
  return {nanoseconds, to_number(take_word(text))};
}

Departures read_departures(Pid pid, Pid tid, Descriptor& kept) {
  // The counts are the last lines, after the list of groups and the masks of CPUs.
  std::array<char, 1 << 16> buffer;
  const std::string_view status = poll_task_file(pid, tid, "status", kept, buffer);
  const auto word_at = [&](std::string_view key) {
    std::string_view value = status_value(status, key);
    return take_word(value);
  };
  return {word_at("State") == "R", to_number(word_at("voluntary_ctxt_switches")),
          to_number(word_at("nonvoluntary_ctxt_switches"))};
}

ProcessClock::ProcessClock(Pid pid) {
  if (clockid_t id{}; clock_getcpuclockid(static_cast<pid_t>(pid), &id) == 0) id_ = id;
}

std::optional<Duration> ProcessClock::time() const {
  timespec time{};
  if (!id_ || clock_gettime(*id_, &time) != 0) return std::nullopt;
  return std::chrono::seconds(time.tv_sec) + Duration(time.tv_nsec);
}

}  // namespace pystack::platform
