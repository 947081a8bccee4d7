// PERF_EVENT_IOC_REFRESH enables an event for one overflow. Its timer then interrupts the thread like a scheduler tick
// does, and the kernel copies the user registers and stack into our ring. No signal is sent, and no system call
// notices. See perf_event_open(2).
#include "platform/linux/perf_sampler.h"

#include <sched.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <thread>

#include "platform/linux/descriptors.h"
#include "platform/linux/threads.h"
#include "platform/platform.h"

namespace pystack::platform {
namespace {

using namespace std::chrono_literals;
using std::chrono::steady_clock;

constexpr std::chrono::nanoseconds kPeriod = 10us;  // The shortest that the kernel allows.

// Without privileges, a timer that expires in the kernel gives no sample, and starts again. At `kPeriod` that would
// slow a long system call badly, so a request that is not met at once changes to this period.
constexpr std::chrono::nanoseconds kSlowPeriod = 1ms;

constexpr auto kSpin = 30us;
constexpr auto kYield = 50us;
constexpr auto kUnusedAfter = 1s;

// The kernel disables an event shortly after it has published the sample. A request that comes in between is lost, so
// one that has stood for this long is made again, with a new event.
constexpr auto kOverdue = 50ms;

// The size of a record has 16 bits. The small ring is for when the large ones have used up half of our locked memory.
constexpr std::size_t kLargeRing = 64 << 10;
constexpr std::size_t kSmallRing = 16 << 10;
constexpr std::size_t kRoomBesideStack = 1 << 10;

// The start of a PERF_RECORD_SAMPLE with our `sample_type`. After it come `stack_size` bytes, and then a word that says
// how many of them are filled.
struct Record {
  perf_event_header header;
  std::uint32_t cpu;
  std::uint32_t reserved;
  std::uint64_t count;
  std::uint64_t abi;
  SampledRegisters registers;
  std::uint64_t stack_size;
};

std::optional<Record> parse(std::span<const std::byte> bytes, StackSample& sample) {
  if (bytes.size() < sizeof(Record) + kWord) return std::nullopt;
  const auto record = load<Record>(bytes.data());
  const std::span<const std::byte> stack = bytes.subspan(sizeof(Record), bytes.size() - sizeof(Record) - kWord);
  if (record.header.type != PERF_RECORD_SAMPLE || record.abi != PERF_SAMPLE_REGS_ABI_64 ||
      record.stack_size != stack.size()) {
    return std::nullopt;
  }
  sample.registers = in_dwarf_order(record.registers);
  sample.stack = stack.first(std::min<std::size_t>(stack.size(), load<std::uint64_t>(bytes.last(kWord).data())));
  return record;
}

std::size_t pages_of(std::size_t size) {
  return std::max<std::size_t>(size / static_cast<std::size_t>(getpagesize()), 1);
}

}  // namespace

std::optional<std::string> stack_sampling_refusal() { return perf_event_refusal(); }

bool PerfSampler::is_available() {
  // To open the first event of a thread on the whole machine takes the kernel some 10 ms. One that we keep open on
  // ourselves spares us that in the middle of a recording.
  static const Descriptor kKept = [] {
    Descriptor event = open_perf_event(software_event(PERF_COUNT_SW_DUMMY), 0);
    return event && may_keep(event.get(), Reopening::Cheap) ? std::move(event) : Descriptor();
  }();
  return !perf_event_refusal();
}

PerfSampler::Event PerfSampler::open(Pid tid) const {
  Event event;
  event.period = kPeriod;
  if (!is_thread_of(pid_, tid)) return event;
  perf_event_attr settings = software_event(PERF_COUNT_SW_CPU_CLOCK);
  settings.disabled = 1;
  settings.exclude_kernel = 0;
  settings.sample_period = kPeriod.count();
  settings.sample_type = PERF_SAMPLE_CPU | PERF_SAMPLE_READ | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
  settings.sample_regs_user = kSampledRegisterMask;
  const bool has_much_room = PerfRing::has_room(pages_of(PerfRing::kMaxLockedBytes / 2), PerfRing::Mode::Queue);
  for (const std::size_t size : {kLargeRing, kSmallRing}) {
    if (size == kLargeRing && !has_much_room && pages_of(size) > 1) continue;
    settings.sample_stack_user = static_cast<std::uint32_t>(size - kRoomBesideStack);
    // No one polls the descriptor, so the kernel need not signal new data any earlier than it must.
    settings.watermark = 1;
    settings.wakeup_watermark = static_cast<std::uint32_t>(size);
    event.file = open_perf_event(settings, tid);
    if (!event.file) {  // Time in the kernel takes privileges.
      settings.exclude_kernel = 1;
      event.file = open_perf_event(settings, tid);
    }
    if (!event.file || !may_keep(event.file.get(), Reopening::Costly)) break;
    event.excludes_kernel = settings.exclude_kernel != 0;
    event.ring = PerfRing::map(event.file, pages_of(size), PerfRing::Mode::Queue);
    if (event.ring) return event;
  }
  event.file = Descriptor();
  return event;
}

void PerfSampler::Event::set_period(std::chrono::nanoseconds wanted) {
  auto nanoseconds = static_cast<std::uint64_t>(wanted.count());
  if (period != wanted && ioctl(file.get(), PERF_EVENT_IOC_PERIOD, &nanoseconds) == 0) period = wanted;
}

// The event counts the thread's time on a CPU. If that has passed the period and no sample came, the thread was in the
// kernel.
void PerfSampler::Event::check_for_kernel() {
  std::uint64_t count = 0;
  if (read(file.get(), &count, sizeof count) != sizeof count) return;
  if (count - cpu_time < static_cast<std::uint64_t>((period + 2 * kPeriod).count())) return;
  cpu_time = count;
  is_in_kernel = true;
}

bool PerfSampler::request(Pid tid) {
  const auto now = steady_clock::now();
  Event& event = events_[static_cast<std::uint64_t>(tid)];
  if ((event.is_armed || !event.ring) && now - event.requested_at > kOverdue) {
    event.ring.reset();  // Makes room for the new one.
    event = open(tid);
    event.requested_at = now;
  }
  if (!event.ring) return false;
  awaited_.push_back(tid);
  if (event.is_armed) return false;
  event.set_period(kPeriod);
  event.requested_at = now;
  event.is_armed = ioctl(event.file.get(), PERF_EVENT_IOC_REFRESH, 1) == 0;
  return true;
}

void PerfSampler::wait(bool yields) {
  const auto event_of = [&](Pid tid) -> Event& { return events_[static_cast<std::uint64_t>(tid)]; };
  const auto start = steady_clock::now();
  const int our_cpu = sched_getcpu();
  // Spinning is of no use for a thread that we have taken the CPU from, or that an earlier request has not reached.
  const auto may_fire_soon = [&](Pid tid) {
    const Event& event = event_of(tid);
    return !event.has_fired() && event.cpu != our_cpu && start - event.requested_at < kSlowPeriod / 2;
  };
  while (std::any_of(awaited_.begin(), awaited_.end(), may_fire_soon) && steady_clock::now() - start < kSpin) {
  }
  const auto has_fired = [&](Pid tid) { return event_of(tid).has_fired(); };
  if (yields && !std::all_of(awaited_.begin(), awaited_.end(), has_fired)) std::this_thread::sleep_for(kYield);
  for (const Pid tid : awaited_) {
    Event& event = event_of(tid);
    if (event.has_fired() || !event.excludes_kernel) continue;
    event.check_for_kernel();
    event.set_period(kSlowPeriod);
  }
  awaited_.clear();
}

StackSampler::Outcome PerfSampler::take(Pid tid, StackSample& sample) {
  const auto known = events_.find(static_cast<std::uint64_t>(tid));
  if (known == events_.end()) return Outcome::Pending;
  Event& event = known.value();
  if (!event.ring) return Outcome::Unavailable;
  Outcome outcome = std::exchange(event.is_in_kernel, false) ? Outcome::InKernel : Outcome::Pending;
  if (event.has_fired()) record_.resize(kLargeRing);
  while (event.has_fired() && outcome != Outcome::Taken) {
    const std::span<const std::byte> bytes = event.ring->take(record_);
    event.tail += bytes.size();
    event.is_armed = false;
    if (const std::optional<Record> record = parse(bytes, sample)) {
      event.cpu = static_cast<int>(record->cpu);
      event.cpu_time = record->count;
      outcome = Outcome::Taken;
    }
  }
  return outcome;
}

void PerfSampler::close_unused(steady_clock::time_point now) {
  if (events_.empty() || now < next_closing_) return;
  next_closing_ = now + kOverdue;
  for (auto entry = events_.begin(); entry != events_.end();) {
    // An armed event starts and stops a timer at each of the thread's context switches.
    const bool is_unused = now - entry->second.requested_at > (entry->second.is_armed ? 4 * kOverdue : kUnusedAfter);
    entry = is_unused ? events_.erase(entry) : std::next(entry);
  }
}

}  // namespace pystack::platform
