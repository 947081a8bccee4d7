// Each thread gets two perf events on each CPU: one for every page fault, and one for a thousand a second with their
// stacks. An event that new threads inherit must be bound to a CPU, and all those of a CPU share one ring buffer. See
// perf_event_open(2).
#include "platform/linux/page_faults.h"

#include <fmt/format.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstring>
#include <map>
#include <utility>

#include "platform/linux/descriptors.h"
#include "platform/linux/perf_event.h"
#include "platform/linux/procfs.h"

namespace pystack::platform {
namespace {

// From Linux 5.11 and 5.13. Older headers lack them.
constexpr std::uint64_t kSampleDataPageSize = 1 << 22;
constexpr std::uint64_t kInheritThread = std::uint64_t{1} << 35;  // Among the flags that follow `read_format`.

constexpr std::uint64_t kStacksPerSecond = 1000;
constexpr std::size_t kLongestStack = 16 << 10;
constexpr std::size_t kBytesOfAllRings = PerfRing::kMaxLockedBytes / 2;
constexpr std::size_t kSmallestRing = 16 << 10;

// The start of a PERF_RECORD_SAMPLE of either event. Its last word is the size of the page that was mapped there.
struct Head {
  perf_event_header header;
  Address pc;
  std::uint32_t pid;
  std::uint32_t tid;
  std::uint64_t time;
  Address address;
};

// What follows that in a record with a stack. Then come `stack_size` bytes, and a word that says how many are filled.
struct StackHead {
  std::uint64_t period;
  std::uint64_t abi;
  SampledRegisters registers;
  std::uint64_t stack_size;
};

std::optional<PageFault> parse(std::span<const std::byte> bytes) {
  if (bytes.size() < sizeof(Head) + kWord) return std::nullopt;
  const auto head = load<Head>(bytes.data());
  if (head.header.type != PERF_RECORD_SAMPLE) return std::nullopt;
  PageFault fault{head.pid,     head.tid, std::chrono::steady_clock::time_point(std::chrono::nanoseconds(head.time)),
                  head.address, head.pc,  load<std::uint64_t>(bytes.last(kWord).data()) != 0};
  bytes = bytes.subspan(sizeof head, bytes.size() - sizeof head - kWord);
  if (bytes.size() < sizeof(StackHead) + kWord) return fault;
  const auto more = load<StackHead>(bytes.data());
  const std::span<const std::byte> stack = bytes.subspan(sizeof more, bytes.size() - sizeof more - kWord);
  if (more.abi != PERF_SAMPLE_REGS_ABI_64 || more.stack_size != stack.size()) return fault;
  const std::size_t filled = std::min<std::size_t>(stack.size(), load<std::uint64_t>(bytes.last(kWord).data()));
  fault.sample = {in_dwarf_order(more.registers), stack.first(filled)};
  fault.period = more.period;
  return fault;
}

// Events can share a ring only if they have the same clock.
perf_event_attr on_steady_clock(std::uint64_t config) {
  perf_event_attr event = software_event(config);
  event.use_clockid = 1;
  event.clockid = CLOCK_MONOTONIC;
  return event;
}

perf_event_attr every_fault() {
  perf_event_attr event = on_steady_clock(PERF_COUNT_SW_PAGE_FAULTS);
  event.sample_period = 1;
  event.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR | kSampleDataPageSize;
  event.inherit = 1;
  std::byte* flags = reinterpret_cast<std::byte*>(&event) + offsetof(perf_event_attr, read_format) + kWord;
  const std::uint64_t with_threads_only = load<std::uint64_t>(flags) | kInheritThread;
  std::memcpy(flags, &with_threads_only, kWord);
  return event;
}

perf_event_attr faults_with_stacks(std::size_t stack_size) {
  perf_event_attr event = every_fault();
  event.freq = 1;
  event.sample_freq = kStacksPerSecond;
  event.sample_type |= PERF_SAMPLE_PERIOD | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
  event.sample_regs_user = kSampledRegisterMask;
  event.sample_stack_user = static_cast<std::uint32_t>(stack_size);
  return event;
}

std::vector<int> cpus_of(Pid tid) {
  cpu_set_t allowed{};
  std::vector<int> cpus;
  if (sched_getaffinity(static_cast<pid_t>(tid), sizeof allowed, &allowed) != 0) return cpus;
  for (std::size_t cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &allowed)) cpus.push_back(static_cast<int>(cpu));
  }
  return cpus;
}

class PageFaults final : public FaultSampler {
 public:
  Result<void> watch(Pid pid) override {
    std::vector<Descriptor> events;
    for (const Pid tid : thread_ids(pid)) {
      for (const int cpu : cpus_of(tid)) {
        TRY(add_event(every_fault(), tid, cpu, events));
        TRY(add_event(faults_with_stacks(std::min(kLongestStack, ring_size_ / 4)), tid, cpu, events));
      }
    }
    events_[pid] = std::move(events);
    return {};
  }

  void unwatch(Pid pid) override { events_.erase(pid); }

  std::span<const PageFault> take() override {
    faults_.clear();
    for (auto& [cpu, ring] : rings_) {
      const auto earlier = static_cast<std::ptrdiff_t>(faults_.size());
      // The kernel may refill the ring as we empty it, so we stop once another record might not fit.
      for (std::span<std::byte> room = ring.copy; room.size() >= 2 * kLongestStack;) {
        const std::span<const std::byte> record = ring.records->take(room);
        if (record.empty()) break;
        room = room.subspan(record.size());
        if (const std::optional<PageFault> fault = parse(record)) faults_.push_back(*fault);
        // After the header come the event's id and the count.
        if (load<perf_event_header>(record.data()).type == PERF_RECORD_LOST)
          lost_ += load<std::uint64_t>(&record[2 * kWord]);
      }
      std::inplace_merge(faults_.begin(), faults_.begin() + earlier, faults_.end(),
                         [](const PageFault& a, const PageFault& b) { return a.time < b.time; });
    }
    return faults_;
  }

  std::uint64_t take_lost_count() override { return std::exchange(lost_, 0); }

 private:
  struct Ring {
    Descriptor owner;  // An event of our own that never fires.
    std::unique_ptr<PerfRing> records;
    std::vector<std::byte> copy;
  };

  Result<int> ring_on(int cpu) {
    if (const auto known = rings_.find(cpu); known != rings_.end()) return known->second.owner.get();
    perf_event_attr dummy = on_steady_clock(PERF_COUNT_SW_DUMMY);
    dummy.watermark = 1;  // No one polls it.
    dummy.wakeup_watermark = static_cast<std::uint32_t>(ring_size_);
    Ring ring{open_perf_event(dummy, 0, cpu), nullptr, {}};
    const std::size_t pages = std::max<std::size_t>(ring_size_ / static_cast<std::size_t>(getpagesize()), 1);
    if (ring.owner) ring.records = PerfRing::map(ring.owner, pages, PerfRing::Mode::Queue);
    if (!ring.records) {
      return fail(
          ErrorKind::Denied,
          "there is too little locked memory for a buffer on each CPU. Raise `ulimit -l`, or bind the target to "
          "fewer CPUs.");
    }
    ring.copy.resize(ring.records->capacity() + 2 * kLongestStack);
    return rings_.emplace(cpu, std::move(ring)).first->second.owner.get();
  }

  Result<void> add_event(perf_event_attr settings, Pid tid, int cpu, std::vector<Descriptor>& events) {
    TRY_SET(const int ring, ring_on(cpu));
    // With privileges we also get the faults within a system call, as when `read` fills a new buffer.
    settings.exclude_kernel = 0;
    Descriptor event = open_perf_event(settings, tid, cpu);
    settings.exclude_kernel = 1;
    if (!event) event = open_perf_event(settings, tid, cpu);
    if (!event && errno == ESRCH) return {};
    if (!event && errno == EINVAL) return fail(ErrorKind::Denied, "its page faults need Linux 5.13 or later.");
    if (event ? !may_keep(event.get(), Reopening::Costly) : errno == EMFILE) {
      return fail(ErrorKind::Denied, "each thread takes two open files for each CPU. Raise `ulimit -n`.");
    }
    if (!event || ioctl(event.get(), PERF_EVENT_IOC_SET_OUTPUT, ring) != 0)
      return fail(ErrorKind::Denied, fmt::format("the kernel refuses its page faults: {}.", std::strerror(errno)));
    events.push_back(std::move(event));
    return {};
  }

  std::size_t ring_size_ = std::max(
      std::bit_floor(kBytesOfAllRings / static_cast<std::size_t>(sysconf(_SC_NPROCESSORS_ONLN))), kSmallestRing);
  std::map<int, Ring> rings_;  // By CPU.
  std::map<Pid, std::vector<Descriptor>> events_;
  std::vector<PageFault> faults_;
  std::uint64_t lost_ = 0;
};

}  // namespace

Result<std::unique_ptr<FaultSampler>> open_page_faults() {
  if (const std::optional<std::string>& refusal = perf_event_refusal()) return fail(ErrorKind::Denied, *refusal);
  return std::make_unique<PageFaults>();
}

}  // namespace pystack::platform
