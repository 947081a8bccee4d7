#include "python/stack/running_walk.h"

#include <utility>

namespace pystack::python {
namespace {

// Any further calls are counted once these have been taken.
constexpr std::size_t kMaxSightings = 256;

// So many calls from one instruction were not all tears.
constexpr std::uint8_t kHabitualCalls = 8;

// A tear seldom looks the same twice. A call that copy after copy shows is real, whatever made it.
int sightings_needed(Evidence evidence) { return evidence == Evidence::Doubtful ? 2 : 5; }

}  // namespace

void RunningWalk::reset() {
  pinned_ = false;
  sightings_.clear();
}

bool RunningWalk::start_from(std::size_t unchanged) {
  std::erase_if(sightings_, [](const Sighting& sighting) { return !sighting.seen_now; });
  for (Sighting& sighting : sightings_) sighting.seen_now = false;
  unchanged_ = unchanged;
  unchanged_lately_[copies_++ % unchanged_lately_.size()] = unchanged;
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
      if (!accept({*caller, *callee, through_c, is_still(*caller)})) {
        count_sighting(*caller, *callee);
        sight_calls_from(callee);
        drop_trailing_entries();
        return false;
      }
      if (callee->owner != Owner::Thread && caller->site().heap_calls < kHabitualCalls) ++caller->site().heap_calls;
    }
    chain_.push(std::move(*callee));
  }
  return true;
}

// A loop is often met at the same instruction twice in a row. That suffices only where such calls are a habit.
bool RunningWalk::is_still(const ChainedFrame& top) const {
  const std::size_t fewest = *std::min_element(unchanged_lately_.begin(), unchanged_lately_.end());
  const bool is_habit = top.site().heap_calls >= kHabitualCalls;
  return &top == chain_.last_with_code(is_habit ? unchanged_ : std::min(fewest, unchanged_));
}

bool RunningWalk::accept(const Call& call) {
  const Evidence evidence = weigh(reader_, call);
  const bool may_be_another = reader_.codes().may_be_newer_than_copy(*call.callee.code);
  if (evidence == Evidence::Sound) return !may_be_another;
  return count_sighting(call.caller, call.callee) >= sightings_needed(evidence) && !may_be_another;
}

int RunningWalk::count_sighting(const ChainedFrame& caller, const ChainedFrame& callee) {
  auto known = std::find_if(sightings_.begin(), sightings_.end(), [&](const Sighting& next) {
    return next.callee_code == callee.code->address && next.caller_code == caller.code->address &&
           next.caller_instruction == caller.words.instruction;
  });
  if (known == sightings_.end()) {
    known = sightings_.insert(known, {caller.code->address, caller.words.instruction, callee.code->address});
  }
  if (!std::exchange(known->seen_now, true)) ++known->copies;
  return known->copies;
}

// The same copies count for the calls above a refused one. Else each would take copies of its own, and a stack of
// bound methods would be whole only after as many samples as it has frames.
void RunningWalk::sight_calls_from(std::vector<ChainedFrame>::const_reverse_iterator caller) {
  std::size_t count = 0;
  for (auto callee = caller + 1; callee != passed_.crend() && count < kMaxSightings; ++callee) {
    if (!callee->code) continue;
    count_sighting(*caller, *callee);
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
