#pragma once

#include <map>
#include <memory>

#include "base/address.h"
#include "platform/linux/perf_event.h"
#include "target/sleep_watch.h"

namespace pystack::platform {

// Watches one thread through its ring of records. The counter is the ring's head.
class RecordedWatch final : public SleepWatch {
 public:
  RecordedWatch(std::shared_ptr<PerfRing> ring, bool sleeps) : ring_(std::move(ring)), sleeps_(sleeps) {}

  std::optional<std::uint64_t> run_counter() override;
  CpuState departure() override;
  std::uint64_t wait_key() override;
  [[nodiscard]] const PerfRing& ring() const { return *ring_; }

  // A PERF_RECORD_SWITCH, with PERF_SAMPLE_TIME and PERF_SAMPLE_CPU.
  struct Record {
    perf_event_header header;
    std::uint64_t nanoseconds;
    std::uint32_t cpu, reserved;
  };

 private:
  std::shared_ptr<PerfRing> ring_;
  const volatile __u64* head_location_ = ring_->head_location();  // It spares a miss of the cache.
  std::uint64_t head_ = 0;
  bool sleeps_;
  Record last_{};
};

// The kernel's records of the context switches of one process's threads.
class SwitchRecords {
 public:
  explicit SwitchRecords(Pid pid) : pid_(pid) {}

  // As `Target::watch_sleep` for one thread. Several watches of a thread share its records, which are as the first
  // asked for them. The kernel records registers only for a privileged user.
  std::unique_ptr<RecordedWatch> watch(Pid tid, bool with_registers = false);

 private:
  struct Thread {
    std::weak_ptr<PerfRing> ring;
    bool slept_at_first = false;  // Before the first record.
  };

  Pid pid_;
  std::map<Pid, Thread> threads_;
};

}  // namespace pystack::platform
