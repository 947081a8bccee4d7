#include "python/stack/call_evidence.h"

#include <utility>

namespace pystack::python {
namespace {

Evidence sound_if(bool shown) { return shown ? Evidence::Sound : Evidence::Doubtful; }

// A call pops the function off the caller's value stack, and nothing overwrites that slot until it returns.
Evidence weigh_direct_call(const FrameReader& frames, const Call& call) {
  switch (call.caller.site().action) {
    case Action::Fetches:
    case Action::Shim: return Evidence::Sound;
    case Action::Calls:
    case Action::Unknown:
      return sound_if(call.callee.site().action == Action::Shim ||
                      frames.has_operand(call.caller, frames.function_of(call.callee), 0, 1));
    default: return Evidence::Contrary;
  }
}

// A loop or an await keeps its generator at the top of the value stack, or just under an index or a null.
Evidence weigh_direct_resumption(const FrameReader& frames, const Call& call) {
  const Action action = call.caller.site().action;
  if (action != Action::Resumes && action != Action::Unknown) return Evidence::Contrary;
  return sound_if((call.caller.owner == Owner::Thread && call.caller.code->resumes_in_one_place) ||
                  frames.has_operand(call.caller, frames.generator_of(call.callee), -2, -1));
}

// A generator is copied at another time, and a loop holds it all through its body. So one that a function is
// known to loop over counts only at a loop. Any other needs a caller that holds it, or that has not moved.
Evidence weigh_resumption_through_c(const FrameReader& frames, const Call& call, Address generator) {
  CachedCode& code = *call.callee.code;
  if (loops_over(frames, call.caller, code, generator)) return Evidence::Sound;
  if (code.looped_over_by == call.caller.code->address || call.caller.site().action == Action::Fetches)
    return Evidence::Contrary;
  return sound_if(call.caller_is_still || frames.refers_to(call.caller, generator));
}

// C code can call anything, so there is less to go by.
Evidence weigh_call_through_c(const FrameReader& frames, const Call& call) {
  const Action action = call.caller.site().action;
  if (action == Action::Returns || action == Action::Inert) return Evidence::Contrary;
  if (const Address generator = frames.generator_of(call.callee))
    return weigh_resumption_through_c(frames, call, generator);
  // A frame of the data stack was copied within nanoseconds of its caller, and one on the heap at another time.
  const bool shown = call.callee.owner == Owner::Thread || holds_function(frames, call.caller, *call.callee.code, true);
  return shown ? Evidence::Sound : Evidence::Contrary;
}

Evidence weigh_operands(const FrameReader& frames, const Call& call) {
  if (call.callee.owner == Owner::Heap && !frames.is_executing(call.callee.words)) return Evidence::Contrary;
  if (call.through_c || call.callee.owner == Owner::Heap) return weigh_call_through_c(frames, call);
  return call.callee.owner == Owner::Thread ? weigh_direct_call(frames, call) : weigh_direct_resumption(frames, call);
}

// A tear between a caller's header and its operands leaves no trace in the copy. What gives it away is a new callee
// at an instruction that has long had another. Each doubt spends a long streak, so an instruction with several
// callees is doubted in at most 1 call of 32.
bool breaks_streak(const Call& call) {
  constexpr std::uint8_t kLongStreak = 32;
  constexpr std::uint8_t kMaxStreak = 4 * kLongStreak;
  Site& site = call.caller.site();
  const auto callee = static_cast<std::uint16_t>(call.callee.code->address >> 4);
  if (callee == site.last_callee) {
    if (site.streak < kMaxStreak) ++site.streak;
    return false;
  }
  const bool doubted = site.streak >= kLongStreak;
  site.streak = doubted ? static_cast<std::uint8_t>(site.streak - kLongStreak) : 0;
  if (!doubted) site.last_callee = callee;
  return doubted;
}

}  // namespace

bool holds_function(const FrameReader& frames, const ChainedFrame& caller, CachedCode& code, bool may_read) {
  constexpr std::uint8_t kEagerLooks = 16;  // Of every 256 failures, so many look for the function anew.
  if (caller.site().action != Action::Calls) return false;
  if (frames.refers_to(caller, code.function_object)) return true;
  const bool looks = may_read && code.looks_for_function++ < (code.function_object == 0 ? kEagerLooks : 1);
  const Address function = looks ? frames.find_function(caller, code.address) : 0;
  if (function != 0) code.function_object = function;
  return function != 0;
}

bool loops_over(const FrameReader& frames, const ChainedFrame& caller, CachedCode& code, Address generator) {
  const bool loops = caller.site().action == Action::Resumes && frames.refers_to(caller, generator);
  if (loops) code.looped_over_by = caller.code->address;
  return loops;
}

Evidence weigh(const FrameReader& frames, const Call& call) {
  const Evidence evidence = weigh_operands(frames, call);
  return evidence == Evidence::Sound && breaks_streak(call) ? Evidence::Contrary : evidence;
}

}  // namespace pystack::python
