// For a perf event with `context_switch` set, the kernel appends a record to our mapped ring buffer whenever the thread
// gets or leaves a CPU. The event counts nothing, raises no interrupts, and ends when we unmap the buffer. See
// perf_event_open(2).
#include "platform/linux/switch_records.h"

#include <unistd.h>

#include <array>

#include "platform/linux/threads.h"

namespace pystack::platform {

// If the kernel overwrites the last record while we read it, `data_head` has advanced, so the value that we return
// never matches a later one.
std::optional<std::uint64_t> RecordedWatch::run_counter() {
  if (const std::uint64_t head = ring_->head(); head != head_) {
    head_ = head;
    const perf_event_header last = ring_->header_at(head - sizeof last);
    sleeps_ = last.type == PERF_RECORD_SWITCH && (last.misc & PERF_RECORD_MISC_SWITCH_OUT) != 0;
  }
  return sleeps_ ? std::optional(head_) : std::nullopt;
}

std::unique_ptr<RecordedWatch> SwitchRecords::watch(Pid tid) {
  std::erase_if(threads_, [](const auto& entry) { return entry.second.ring.expired(); });
  if (const auto known = threads_.find(tid); known != threads_.end())
    return std::make_unique<RecordedWatch>(known->second.ring.lock(), known->second.slept_at_first);
  if (!PerfRing::has_room(1, PerfRing::Mode::Overwrite) || perf_event_refusal() || !is_thread_of(pid_, tid))
    return nullptr;
  perf_event_attr event = software_event(PERF_COUNT_SW_DUMMY);
  event.read_format = PERF_FORMAT_TOTAL_TIME_RUNNING;
  event.context_switch = 1;
  const Descriptor file = open_perf_event(event, tid);
  std::shared_ptr<PerfRing> ring = file ? PerfRing::map(file, 1, PerfRing::Mode::Overwrite) : nullptr;
  if (!ring) return nullptr;
  // Before the first record, the thread is known to be off the CPU only if the event's running time is still zero.
  std::array<std::uint64_t, 2> count_and_time{};
  const bool sleeps = read(file.get(), count_and_time.data(), sizeof count_and_time) > 0 && count_and_time[1] == 0;
  threads_[tid] = {ring, sleeps};
  return std::make_unique<RecordedWatch>(std::move(ring), sleeps);
}

}  // namespace pystack::platform
