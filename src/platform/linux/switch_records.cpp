// For a perf event with `context_switch` set, the kernel appends a record to our mapped ring buffer whenever the thread
// gets or leaves a CPU. The event counts nothing, raises no interrupts, and ends when we unmap the buffer. See
// perf_event_open(2).
#include "platform/linux/switch_records.h"

#include <unistd.h>

#include <array>

#include "arch/cpu.h"
#include "platform/linux/threads.h"

namespace pystack::platform {
namespace {

using Record = RecordedWatch::Record;

// A thread that left a CPU this shortly before we got it has made way for us.
constexpr std::uint64_t kSameInstant = 100'000;  // In nanoseconds.

// The first two arguments of a system call, the stack pointer and the program counter, as bits for asm/perf_regs.h.
constexpr std::uint64_t kRegisters = cpu::kName == aarch64::kName ? 0b11 | 0b11ULL << 31 : 0b11 << 4 | 0b11 << 7;

// With `with_registers`, this PERF_RECORD_SAMPLE comes just before the record of each departure.
struct RegistersRecord {
  Record start;
  std::uint64_t abi;
  std::array<std::uint64_t, 4> registers;
};

Descriptor open_records(Pid tid, bool with_registers) {
  perf_event_attr event = software_event(with_registers ? PERF_COUNT_SW_CONTEXT_SWITCHES : PERF_COUNT_SW_DUMMY);
  event.read_format = PERF_FORMAT_TOTAL_TIME_RUNNING;
  event.context_switch = 1;
  event.sample_id_all = 1;
  event.sample_type = PERF_SAMPLE_TIME | PERF_SAMPLE_CPU;
  if (with_registers) {
    event.exclude_kernel = 0;  // A switch happens in the kernel.
    event.sample_period = 1;
    event.sample_type |= PERF_SAMPLE_REGS_USER;
    event.sample_regs_user = kRegisters;
  }
  return open_perf_event(event, tid);
}

Record record_before(const PerfRing& ring, std::uint64_t position) {
  Record record{};
  ring.copy(position - sizeof record, std::as_writable_bytes(std::span(&record, 1)));
  return record;
}

// The records of the thread that samples. Null if the kernel has no room for them.
const PerfRing* own_records() {
  thread_local const std::unique_ptr<PerfRing> ring = [] {
    const Descriptor file = open_records(gettid(), false);
    return file ? PerfRing::map(file, 1, PerfRing::Mode::Overwrite) : nullptr;
  }();
  return ring.get();
}

}  // namespace

// If the kernel overwrites the last record while we read it, `data_head` has advanced, so the value that we return
// never matches a later one.
std::optional<std::uint64_t> RecordedWatch::run_counter() {
  if (*head_location_ != head_) {
    head_ = ring_->head();
    last_ = record_before(*ring_, head_);
    sleeps_ = last_.header.type == PERF_RECORD_SWITCH && (last_.header.misc & PERF_RECORD_MISC_SWITCH_OUT) != 0;
  }
  return sleeps_ ? std::optional(head_) : std::nullopt;
}

CpuState RecordedWatch::departure() {
  if ((last_.header.misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT) == 0) return CpuState::Off;
  const PerfRing* own = own_records();
  if (own == nullptr) return CpuState::PreemptedOrWoken;
  const Record arrival = record_before(*own, own->head());
  const bool is_by_us = arrival.cpu == last_.cpu && arrival.nanoseconds - last_.nanoseconds < kSameInstant;
  return is_by_us ? CpuState::Preempted : CpuState::Queued;
}

std::uint64_t RecordedWatch::wait_key() {
  RegistersRecord record{};
  if (head_ < sizeof record + sizeof last_) return 0;
  ring_->copy(head_ - sizeof last_ - sizeof record, std::as_writable_bytes(std::span(&record, 1)));
  if (record.start.header.type != PERF_RECORD_SAMPLE || record.start.header.size != sizeof record) return 0;
  std::uint64_t key = 0;
  for (const std::uint64_t value : record.registers) key = MixingHash()(key + value);
  return key;
}

std::unique_ptr<RecordedWatch> SwitchRecords::watch(Pid tid, bool with_registers) {
  std::erase_if(threads_, [](const auto& entry) { return entry.second.ring.expired(); });
  if (const auto known = threads_.find(tid); known != threads_.end())
    return std::make_unique<RecordedWatch>(known->second.ring.lock(), known->second.slept_at_first);
  if (!PerfRing::has_room(1, PerfRing::Mode::Overwrite) || perf_event_refusal() || !is_thread_of(pid_, tid))
    return nullptr;
  Descriptor file = open_records(tid, with_registers);
  if (!file && with_registers) file = open_records(tid, false);
  std::shared_ptr<PerfRing> ring = file ? PerfRing::map(file, 1, PerfRing::Mode::Overwrite) : nullptr;
  if (!ring) return nullptr;
  // Before the first record, the thread is known to be off the CPU only if the event's running time is still zero.
  std::array<std::uint64_t, 2> count_and_time{};
  const bool sleeps = read(file.get(), count_and_time.data(), sizeof count_and_time) > 0 && count_and_time[1] == 0;
  threads_[tid] = {ring, sleeps};
  return std::make_unique<RecordedWatch>(std::move(ring), sleeps);
}

}  // namespace pystack::platform
