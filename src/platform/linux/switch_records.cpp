// For a perf event with `context_switch` set, the kernel appends a record to our mapped ring buffer whenever the thread
// gets or leaves a CPU. The event counts nothing, raises no interrupts, and ends when we unmap the buffer. See
// perf_event_open(2).
#include "platform/linux/switch_records.h"

#include <linux/perf_event.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstring>

#include "platform/linux/threads.h"
#include "platform/posix/descriptor.h"

namespace pystack::platform {
namespace {

// Ring buffers count against the user's RLIMIT_MEMLOCK, which the target may need for io_uring. We use at most half of
// the usual limit.
constexpr std::size_t kMaxLockedBytes = 4 << 20;

class SwitchRecords final : public SleepWatch {
 public:
  // One `perf_event_mmap_page`, and one page of records.
  static std::size_t size() { return 2 * static_cast<std::size_t>(getpagesize()); }

  static bool has_room() { return (count + 1) * size() <= kMaxLockedBytes; }

  SwitchRecords(void* ring, bool sleeps) : ring_(static_cast<perf_event_mmap_page*>(ring)), sleeps_(sleeps) { ++count; }
  SwitchRecords(const SwitchRecords&) = delete;
  SwitchRecords& operator=(const SwitchRecords&) = delete;
  ~SwitchRecords() override {
    munmap(ring_, size());
    --count;
  }

  // The counter is `data_head`. If the kernel overwrites the last record while we read it, `data_head` has advanced, so
  // the value that we return never matches a later one.
  std::optional<std::uint64_t> run_counter() override {
    if (const std::uint64_t head = __atomic_load_n(&ring_->data_head, __ATOMIC_ACQUIRE); head != head_) {
      head_ = head;
      perf_event_header last{};
      const std::uint64_t offset = ring_->data_offset + (head - sizeof last) % ring_->data_size;
      std::memcpy(&last, reinterpret_cast<const std::byte*>(ring_) + offset, sizeof last);
      sleeps_ = last.type == PERF_RECORD_SWITCH && (last.misc & PERF_RECORD_MISC_SWITCH_OUT) != 0;
    }
    return sleeps_ ? std::optional(head_) : std::nullopt;
  }

 private:
  static inline std::atomic<std::size_t> count;  // The limit is on all targets together.

  perf_event_mmap_page* ring_;
  std::uint64_t head_ = 0;
  bool sleeps_;
};

}  // namespace

std::unique_ptr<SleepWatch> watch_switches(Pid pid, Pid tid) {
  // A seccomp filter may answer perf_event_open by killing us, as systemd's filters do.
  if (!SwitchRecords::has_room() || prctl(PR_GET_SECCOMP) > 0 || !is_thread_of(pid, tid)) return nullptr;
  perf_event_attr event{};
  event.size = sizeof event;
  event.type = PERF_TYPE_SOFTWARE;
  event.config = PERF_COUNT_SW_DUMMY;
  event.read_format = PERF_FORMAT_TOTAL_TIME_RUNNING;
  event.context_switch = 1;
  event.exclude_kernel = 1;
  event.exclude_hv = 1;
  const Descriptor file(
      static_cast<int>(syscall(SYS_perf_event_open, &event, static_cast<pid_t>(tid), -1, -1, PERF_FLAG_FD_CLOEXEC)));
  if (!file) return nullptr;
  // In a ring that is read-only, new records overwrite the old.
  void* ring = mmap(nullptr, SwitchRecords::size(), PROT_READ, MAP_SHARED, file.get(), 0);
  if (ring == MAP_FAILED) return nullptr;
  // Before the first record, the thread is known to be off the CPU only if the event's running time is still zero.
  std::array<std::uint64_t, 2> count_and_time{};
  const bool sleeps = read(file.get(), count_and_time.data(), sizeof count_and_time) > 0 && count_and_time[1] == 0;
  return std::make_unique<SwitchRecords>(ring, sleeps);
}

}  // namespace pystack::platform
