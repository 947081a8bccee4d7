#include "python/stack/pending_calls.h"

#include <algorithm>
#include <utility>

namespace pystack::python {
namespace {

// How many calls above a refused one are counted in one copy. The rest are counted once these have been accepted.
constexpr std::size_t kMaxPendingCalls = 256;

}  // namespace

void PendingCalls::begin_copy() {
  std::erase_if(calls_, [](const Pending& call) { return !call.seen_now; });
  for (Pending& call : calls_) call.seen_now = false;
}

int PendingCalls::count(const ChainedFrame& caller, const ChainedFrame& callee) {
  auto known = std::find_if(calls_.begin(), calls_.end(), [&](const Pending& next) {
    return next.callee_code == callee.code->address && next.caller_code == caller.code->address &&
           next.caller_instruction == caller.words.instruction;
  });
  if (known == calls_.end()) {
    known = calls_.insert(known, {caller.code->address, caller.words.instruction, callee.code->address});
  }
  if (!std::exchange(known->seen_now, true)) ++known->copies;
  return known->copies;
}

bool PendingCalls::is_proven(const Call& call, CallCheck check) {
  return count(call.caller, call.callee) >= (check == CallCheck::Unconfirmed ? 2 : 5);
}

void PendingCalls::note_all(std::span<const ChainedFrame> frames) {
  const ChainedFrame* caller = nullptr;
  std::size_t noted = 0;
  for (auto callee = frames.rbegin(); callee != frames.rend() && noted <= kMaxPendingCalls; ++callee) {
    if (!callee->code) continue;
    if (caller != nullptr) count(*caller, *callee);
    caller = &*callee;
    ++noted;
  }
}

}  // namespace pystack::python
