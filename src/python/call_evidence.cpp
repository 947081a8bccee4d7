#include "python/call_evidence.h"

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

// A frame on the heap does not name its function, but the caller holds that for as long as the call lasts. It does
// not if it calls a class, a bound method or an operator: so this counts against a call only where it has held before.
Evidence weigh_heap_call(const FrameReader& frames, const Call& call) {
  constexpr std::uint8_t kEagerLooks = 4;  // Of every 256 failures, so many look for the function anew.
  CachedCode& code = *call.callee.code;
  if (always_calls(call.caller.site(), code.address)) return Evidence::Sound;
  bool held = frames.refers_to(call.caller, code.function_object);
  if (!held && code.looks_for_function++ < kEagerLooks) {
    const Address function = frames.find_function(call.caller, code.address);
    held = function != 0;
    if (held) code.function_object = function;
  }
  call.caller.site().shows_callee |= held;
  return held || !call.caller.site().shows_callee ? Evidence::Sound : Evidence::Contrary;
}

// C code can call anything, so there is less to go by. A frame of the data stack was copied within nanoseconds of
// its caller. A generator was copied at another time, so it needs a caller that holds it or has not moved.
Evidence weigh_call_through_c(const FrameReader& frames, const Call& call) {
  if (call.caller.site().action == Action::Returns) return Evidence::Contrary;
  if (call.caller.site().action == Action::Inert) return Evidence::Doubtful;
  const Address generator = frames.generator_of(call.callee);
  if (generator != 0) return sound_if(call.caller_is_still || frames.refers_to(call.caller, generator));
  return call.callee.owner == Owner::Heap ? weigh_heap_call(frames, call) : Evidence::Sound;
}

Evidence weigh_operands(const FrameReader& frames, const Call& call) {
  if (call.callee.owner == Owner::Heap && !frames.is_executing(call.callee.words)) return Evidence::Contrary;
  if (call.through_c || call.callee.owner == Owner::Heap) return weigh_call_through_c(frames, call);
  return call.callee.owner == Owner::Thread ? weigh_direct_call(frames, call) : weigh_direct_resumption(frames, call);
}

constexpr std::uint8_t kLongStreak = 32;

std::uint16_t tag_of(Address code) { return static_cast<std::uint16_t>(code >> 4); }

// A tear between a caller's header and its operands leaves no trace in the copy. What gives it away is a new callee
// at an instruction that has long had another. Each doubt spends a long streak, so an instruction with several
// callees is doubted in at most 1 call of 32.
bool breaks_streak(const Call& call) {
  constexpr std::uint8_t kMaxStreak = 4 * kLongStreak;
  Site& site = call.caller.site();
  const std::uint16_t callee = tag_of(call.callee.code->address);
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

bool always_calls(const Site& site, Address code) {
  return site.last_callee == tag_of(code) && site.streak >= (site.shows_callee ? 1 : kLongStreak);
}

Evidence weigh(const FrameReader& frames, const Call& call) {
  const Evidence evidence = weigh_operands(frames, call);
  return evidence == Evidence::Sound && breaks_streak(call) ? Evidence::Doubtful : evidence;
}

}  // namespace pystack::python
