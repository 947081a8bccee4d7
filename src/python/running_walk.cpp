#include "python/running_walk.h"

#include <utility>

namespace pystack::python {
namespace {

// A tear seldom looks the same twice. A call that copy after copy shows is real, whatever made it.
int sightings_needed(Evidence evidence) { return evidence == Evidence::Doubtful ? 2 : 5; }

}  // namespace

void RunningWalk::reset() {
  pinned_ = false;
  refusal_ = {};
}

bool RunningWalk::start_from(std::size_t unchanged) {
  if (!std::exchange(refusal_.seen_now, false)) refusal_ = {};
  unchanged_ = unchanged;
  moved_ = unchanged < chain_.size();
  if (pinned_ && moved_) return false;
  chain_.truncate(unchanged);
  pinned_ = true;
  return true;
}

bool RunningWalk::add_passed() {
  for (auto callee = passed_.rbegin(); callee != passed_.rend(); ++callee) {
    if (const ChainedFrame* caller = chain_.last_with_code(chain_.size()); caller != nullptr && callee->code) {
      const bool through_c = caller != &chain_.frames().back();
      if (!accept({*caller, *callee, through_c, caller == chain_.last_with_code(unchanged_)})) {
        drop_trailing_entries();
        return false;
      }
      if (callee->owner != Owner::Thread) caller->site().called_heap_frame = true;
    }
    chain_.push(std::move(*callee));
  }
  return true;
}

bool RunningWalk::accept(const Call& call) {
  const Evidence evidence = weigh(reader_, call);
  const bool may_be_another = reader_.codes().may_be_newer_than_copy(*call.callee.code);
  if (evidence == Evidence::Sound) return !may_be_another;
  const Address instruction = call.caller.words.instruction;
  if (refusal_.caller_instruction != instruction || refusal_.callee_code != call.callee.code->address) {
    refusal_ = {instruction, call.callee.code->address};
  }
  if (!std::exchange(refusal_.seen_now, true)) ++refusal_.sightings;
  return refusal_.sightings >= sightings_needed(evidence) && !may_be_another;
}

void RunningWalk::cut_to(std::size_t count) {
  chain_.truncate(count);
  unchanged_ = std::min(unchanged_, count);
}

void RunningWalk::drop_trailing_entries() {
  while (chain_.size() > 0 && !chain_.frames().back().code) cut_to(chain_.size() - 1);
}

}  // namespace pystack::python
