#include "python/stack/running_walk.h"

#include <utility>

namespace pystack::python {
namespace {

// How many calls above a refused one are counted in one copy. The rest are counted once these have been accepted.
constexpr std::size_t kMaxPendingCalls = 256;

// After so many calls of generators or heap frames from one instruction, they cannot all have been tears.
constexpr std::uint8_t kCallsToTrust = 8;

// A tear seldom looks the same twice. So a call that enough copies in a row show is real, even if its check fails.
int copies_needed(CallCheck check) { return check == CallCheck::Unconfirmed ? 2 : 5; }

}  // namespace

void RunningWalk::reset() {
  committed_ = false;
  pending_calls_.clear();
}

bool RunningWalk::start_from(std::size_t unchanged) {
  std::erase_if(pending_calls_, [](const PendingCall& call) { return !call.seen_now; });
  for (PendingCall& call : pending_calls_) call.seen_now = false;
  unchanged_ = unchanged;
  unchanged_lately_[copies_++ % unchanged_lately_.size()] = unchanged;
  moved_ = unchanged < chain_.size();
  if (committed_ && moved_) return false;
  chain_.truncate(unchanged);
  committed_ = true;
  return true;
}

bool RunningWalk::add_passed() {
  for (auto callee = passed_.rbegin(); callee != passed_.rend(); ++callee) {
    if (const ChainedFrame* caller = chain_.last_with_code(chain_.size()); caller != nullptr && callee->code) {
      const bool through_c = caller != &chain_.frames().back();
      if (!accept({*caller, *callee, through_c, is_still(*caller)})) {
        count_pending_call(*caller, *callee);
        count_pending_calls_from(callee);
        drop_trailing_entries();
        return false;
      }
      if (callee->owner != Owner::Thread && caller->site().heap_calls < kCallsToTrust) ++caller->site().heap_calls;
    }
    chain_.push(std::move(*callee));
  }
  return true;
}

// Whether the frame has stayed at its instruction. A loop is often caught at the same instruction twice in a row, so
// two copies suffice only where that instruction is known to make such calls.
bool RunningWalk::is_still(const ChainedFrame& top) const {
  const std::size_t fewest = *std::min_element(unchanged_lately_.begin(), unchanged_lately_.end());
  const bool is_trusted = top.site().heap_calls >= kCallsToTrust;
  return &top == chain_.last_with_code(is_trusted ? unchanged_ : std::min(fewest, unchanged_));
}

bool RunningWalk::accept(const Call& call) {
  const CallCheck check = check_call(reader_, call);
  const bool may_be_another = reader_.codes().may_be_newer_than_copy(*call.callee.code);
  if (check == CallCheck::Confirmed) return !may_be_another;
  return count_pending_call(call.caller, call.callee) >= copies_needed(check) && !may_be_another;
}

int RunningWalk::count_pending_call(const ChainedFrame& caller, const ChainedFrame& callee) {
  auto known = std::find_if(pending_calls_.begin(), pending_calls_.end(), [&](const PendingCall& next) {
    return next.callee_code == callee.code->address && next.caller_code == caller.code->address &&
           next.caller_instruction == caller.words.instruction;
  });
  if (known == pending_calls_.end()) {
    known = pending_calls_.insert(known, {caller.code->address, caller.words.instruction, callee.code->address});
  }
  if (!std::exchange(known->seen_now, true)) ++known->copies;
  return known->copies;
}

// Counts this copy for the calls above a refused one too. Otherwise each call would need several copies of its own, and
// a stack of bound methods would be whole only after as many samples as it has frames.
void RunningWalk::count_pending_calls_from(std::vector<ChainedFrame>::const_reverse_iterator caller) {
  std::size_t count = 0;
  for (auto callee = caller + 1; callee != passed_.crend() && count < kMaxPendingCalls; ++callee) {
    if (!callee->code) continue;
    count_pending_call(*caller, *callee);
    caller = callee;
    ++count;
  }
}

void RunningWalk::cut_to(std::size_t count) {
  chain_.truncate(count);
  unchanged_ = std::min(unchanged_, count);
}

void RunningWalk::drop_trailing_entries() {
  while (chain_.size() > 0 && !chain_.frames().back().code) cut_to(chain_.size() - 1);
}

}  // namespace pystack::python
