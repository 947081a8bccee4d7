#include "record/memory/fault_account.h"

#include <algorithm>
#include <bit>
#include <map>

namespace pystack {
namespace {

using namespace std::chrono_literals;

// A loop that fills memory takes a few microseconds for each page.
constexpr Duration kLongestGap = 50us;

// For so long, a burst's clues wait for ticks to see more functions and callers.
constexpr Duration kTimeToLearn = 10s;

// A scan is not trusted if Python, at its end, has freed more than this meanwhile.
constexpr std::uint64_t kMostFreedInScan = 1 << 20;

// Like bursts, and the bytes that they have kept.
struct Stratum {
  double unknown = 0;                                        // Those of the bursts whose stack is not known.
  std::vector<std::pair<FaultStacks::Found, double>> known;  // Each with the bytes for which it may stand in.

  // Returns the bytes that it has found no stack for.
  double share_out(Charges& charges) const {
    double sum = 0;
    for (const auto& [found, weight] : known) sum += weight;
    for (const auto& [found, weight] : known) {
      charges.bytes[found.key.packed()] += unknown * weight / sum;
      if (found.is_rough) charges.rough += unknown * weight / sum;
    }
    return known.empty() ? unknown : 0;
  }
};

}  // namespace

FaultAccount::FaultAccount(const PythonProcess& process, std::unique_ptr<PageMap> map, const Clock& clock,
                           Profile& profile, native::Catalog& catalog, NativeFrames* native_frames)
    : process_(process),
      clock_(clock),
      map_(std::move(map)),
      stacks_(process, profile, catalog, native_frames),
      bursts_(1) {
  scan();
}

FaultAccount::BurstId FaultAccount::open_burst(const PageFault& fault) {
  if (free_ids_.empty()) {
    free_ids_.push_back(static_cast<BurstId>(bursts_.size()));
    bursts_.emplace_back();
  }
  const BurstId id = free_ids_.back();
  free_ids_.pop_back();
  bursts_[id] = {fault.pc, 0, 0, fault.time};
  return id;
}

// A fault with a stack comes twice, once without it. A burst has one stack, so a further one begins another burst.
void FaultAccount::add_fault(const PageFault& fault) {
  const Address page = fault.address / ledger_.page_size();
  OpenBurst& open = open_[static_cast<std::uint64_t>(fault.tid)];
  const bool goes_on = open.id != PageLedger::kNobody && bursts_[open.id].pc == fault.pc &&
                       page + 1 - open.last_page <= 2 && fault.time - open.last_time <= kLongestGap &&
                       !(fault.sample && bursts_[open.id].period != 0);
  const bool is_repeated = goes_on && page == open.last_page;
  open = {goes_on ? open.id : open_burst(fault), page, fault.time};
  Burst& burst = bursts_[open.id];
  if (!is_repeated && ledger_.touch(fault.address, fault.was_mapped, open.id)) ++burst.pages;
  has_new_faults_ = true;
  if (!fault.sample) return;
  burst.period = static_cast<std::uint32_t>(std::clamp<std::uint64_t>(fault.period, 1, UINT32_MAX));
  const auto& [registers, stack] = *fault.sample;
  pending_.push_back({open.id, fault.tid, registers, {stack.begin(), stack.end()}});
}

void FaultAccount::read_pending() {
  for (const auto& [burst, tid, registers, stack] : pending_)
    bursts_[burst].clues = std::make_unique<FaultStacks::Clues>(stacks_.read(tid, {registers, stack}));
  pending_.clear();
}

void FaultAccount::drop_freed_bursts() {
  std::vector<bool> in_use = ledger_.touchers_in_use(bursts_.size());
  const Instant now = clock_.now();
  for (auto open = open_.begin(); open != open_.end();) {
    in_use[open->second.id] = true;
    open = now - open->second.last_time > kTimeToLearn ? open_.erase(open) : std::next(open);
  }
  free_ids_.clear();
  for (BurstId id = 1; id < bursts_.size(); ++id) {
    Burst& burst = bursts_[id];
    if (!in_use[id]) free_ids_.push_back(id);
    if (!burst.clues || (in_use[id] && now - burst.start < kTimeToLearn)) continue;
    if (in_use[id]) burst.found = stacks_.find(*burst.clues);
    burst.clues.reset();
  }
}

void FaultAccount::scan() {
  Target& target = process_.target();
  const std::optional<ResidentSize> before = target.resident_size();
  if (!before || !ledger_.read(before->total)) return;
  const std::optional<ResidentSize> after = target.resident_size();
  if (!after || target.was_replaced()) return;
  if (process_.is_tearing_down() && after->anonymous + kMostFreedInScan < size_) return;
  ledger_.apply();
  size_at_scan_ = size_ = before->anonymous;
  if (!first_size_) first_size_ = after->anonymous;
  has_new_faults_ = false;
  drop_freed_bursts();
}

void FaultAccount::add_tick(const Tick& tick, std::span<const Sample> samples) {
  stacks_.add_tick(samples);
  read_pending();
  const bool is_tearing_down = process_.is_tearing_down();
  const bool begins_teardown = is_tearing_down && !std::exchange(was_tearing_down_, true);
  if (is_tearing_down && !begins_teardown) return;
  was_tearing_down_ = is_tearing_down;
  if (const auto size = is_tearing_down ? std::nullopt : process_.target().resident_size()) size_ = size->anonymous;
  if ((has_new_faults_ || size_ != size_at_scan_) && (begins_teardown || scans_.is_due(tick.now)))
    scans_.run(clock_, [&] { scan(); });
}

// A burst of n pages gets a sample with a chance of n in `period`. So it stands for `period / n - 1` others as well.
void FaultAccount::charge(Charges& charges) {
  if (!pending_.empty()) stacks_.add_tick({});
  read_pending();
  scan();
  const double growth = static_cast<double>(size_) - static_cast<double>(first_size_.value_or(size_));
  const std::vector<double> bytes = ledger_.bytes_by_toucher(bursts_.size(), growth);
  std::map<std::pair<Address, int>, Stratum> by_length;
  std::map<Address, Stratum> by_pc;
  for (BurstId id = 1; id < bursts_.size(); ++id) {
    if (bytes[id] == 0) continue;
    const Burst& burst = bursts_[id];
    Stratum& stratum = by_length[{burst.pc, static_cast<int>(std::bit_width(burst.pages)) / 2}];
    if (burst.period == 0) {
      stratum.unknown += bytes[id];
      continue;
    }
    const FaultStacks::Found found = burst.clues ? stacks_.find(*burst.clues) : burst.found;
    charges.bytes[found.key.packed()] += bytes[id];
    if (found.is_rough) charges.rough += bytes[id];
    constexpr double kLeastOthers = 0.1;  // Faults are also lost when a buffer is full.
    const double others = std::max(static_cast<double>(burst.period) / std::max(burst.pages, 1U) - 1, kLeastOthers);
    stratum.known.emplace_back(found, bytes[id] * others);
    by_pc[burst.pc].known.push_back(stratum.known.back());
  }
  double unknown = bytes[PageLedger::kNobody];
  for (const auto& [kind, stratum] : by_length) by_pc[kind.first].unknown += stratum.share_out(charges);
  for (const auto& [pc, stratum] : by_pc) unknown += stratum.share_out(charges);
  charges.bytes[SampleKey().packed()] += unknown;
}

}  // namespace pystack
