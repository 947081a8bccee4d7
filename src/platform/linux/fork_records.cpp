// For a perf event with `task` set, the kernel appends a record to the ring whenever the thread forks, starts a thread,
// or ends. The event is not inherited, so it costs the children nothing.
#include "platform/linux/fork_records.h"

#include <algorithm>
#include <cerrno>

#include "platform/linux/procfs.h"

namespace pystack::platform {
namespace {

constexpr std::size_t kMaxRings = 32;
constexpr std::size_t kMaxRingsOfProcess = 8;
constexpr std::size_t kPagesOfRing = 4;  // At least 512 records.
constexpr std::size_t kMaxUnwatched = 8;
constexpr Duration kListingPeriod = std::chrono::milliseconds(100);

// PERF_RECORD_FORK and PERF_RECORD_EXIT, up to their time.
struct TaskRecord {
  perf_event_header header;
  std::uint32_t pid, parent_pid, tid, parent_tid;
};

}  // namespace

// False if the thread's forks will be missed.
bool ForkRecords::watch_thread(Pid tid) {
  if (rings_.contains(tid)) return true;
  if (rings_.size() == kMaxRings) return false;
  perf_event_attr event = software_event(PERF_COUNT_SW_DUMMY);
  event.task = 1;
  const Descriptor file = open_perf_event(event, tid);
  if (!file) return errno == ESRCH;
  std::unique_ptr<PerfRing> ring = PerfRing::map(file, kPagesOfRing, PerfRing::Mode::Queue);
  return ring && rings_.emplace(tid, std::move(ring)).second;
}

void ForkRecords::watch(Pid parent) {
  const Instant now = std::chrono::steady_clock::now();
  std::erase_if(next_listings_, [&](const auto& entry) { return entry.second <= now; });
  if (!next_listings_.try_emplace(parent, now + kListingPeriod).second) return;

  std::vector<Pid> tids = thread_ids(parent);
  // Of many threads, we watch the first and those that have children.
  if (tids.size() > kMaxRingsOfProcess) {
    std::erase_if(tids, [&](Pid tid) {
      return tid != parent && read_proc_file(task_path(parent, tid, "children")).value_or("").empty();
    });
  }
  const bool is_watched = std::all_of(tids.begin(), tids.end(), [&](Pid tid) { return watch_thread(tid); });
  if (!is_watched && !unwatched_.contains(parent) && unwatched_.size() < kMaxUnwatched)
    unwatched_[parent] = stat_field(parent, StatField::FaultsOfChildren).value_or(0);
}

void ForkRecords::take(std::vector<ProcessTree::Birth>& births) {
  for (auto entry = rings_.begin(); entry != rings_.end();) {
    bool has_ended = false;
    for (TaskRecord record{}; !entry->second->take(std::as_writable_bytes(std::span(&record, 1))).empty();) {
      if (record.header.type == PERF_RECORD_FORK && record.pid != record.parent_pid)
        births.push_back({record.pid, record.parent_pid});
      // If the ring was full, the record of the thread's end may be lost too. The next `watch` starts afresh.
      has_ended = has_ended || record.header.type == PERF_RECORD_EXIT || record.header.type == PERF_RECORD_LOST;
    }
    entry = has_ended ? rings_.erase(entry) : std::next(entry);
  }
}

// A parent takes over the page faults of each child that it has waited for, and every child has some.
void ForkRecords::note_unknown_id() {
  for (auto entry = unwatched_.begin(); entry != unwatched_.end() && !warning_;) {
    const std::optional<std::uint64_t> faults = stat_field(entry->first, StatField::FaultsOfChildren);
    if (faults > entry->second) {
      warning_ = "children that lived for less than a tick may be neither sampled nor counted: " +
                 perf_event_refusal().value_or("not all of their parents could be watched.");
    }
    entry = faults ? std::next(entry) : unwatched_.erase(entry);
  }
}

}  // namespace pystack::platform
