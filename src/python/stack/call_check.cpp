#include "python/stack/call_check.h"

namespace pystack::python {
namespace {

constexpr std::uint8_t kLongStreak = 32;
constexpr std::uint8_t kFirstStreak = 2 * kLongStreak;
constexpr std::uint8_t kMaxStreak = 4 * kLongStreak;

std::uint16_t tag_of(const ChainedFrame& callee) { return static_cast<std::uint16_t>(callee.code->address >> 4); }

CallCheck confirmed_if(bool is_shown) { return is_shown ? CallCheck::Confirmed : CallCheck::Unconfirmed; }

// An inlined call pops the function off the caller's value stack, and nothing overwrites that slot until the callee
// returns.
CallCheck check_direct_call(const FrameReader& frames, const Call& call) {
  switch (call.caller.site().action) {
    case Action::Fetches:
    case Action::Shim: return CallCheck::Confirmed;
    case Action::Calls:
    case Action::Unknown:
      return confirmed_if(call.callee.site().action == Action::Shim ||
                          frames.has_operand(call.caller, frames.function_of(call.callee), 0, 1));
    default: return CallCheck::Contradicted;
  }
}

// `FOR_ITER` and `SEND` keep their generator at the top of the value stack, or just under an index or a null.
CallCheck check_direct_resumption(const FrameReader& frames, const Call& call) {
  const Action action = call.caller.site().action;
  if (action != Action::Resumes && action != Action::Unknown) return CallCheck::Contradicted;
  call.callee.code->looped_over_by = call.caller.code->address;
  return confirmed_if((call.caller.owner == Owner::Thread && call.caller.code->resumes_in_one_place) ||
                      frames.has_operand(call.caller, frames.generator_of(call.callee), -2, -1));
}

// A generator is copied at another instant than its caller, and a `for` loop keeps it on the value stack all through
// the loop's body. So if the caller is known to loop over this generator's code, it must be at the loop instruction.
// Otherwise it must hold the generator, or must not have moved since the last copies.
CallCheck check_resumption_through_c(const FrameReader& frames, const Call& call, Address generator) {
  CachedCode& code = *call.callee.code;
  const bool is_in_loop = call.caller.site().action == Action::Resumes;
  if (is_in_loop && frames.has_saved_stack_top(call.caller)) return CallCheck::Contradicted;  // It resumes directly.
  if (is_in_loop && frames.refers_to(call.caller, generator)) {
    code.looped_over_by = call.caller.code->address;
    return CallCheck::Confirmed;
  }
  if (code.looped_over_by == call.caller.code->address || call.caller.site().action == Action::Fetches)
    return CallCheck::Contradicted;
  return confirmed_if(call.caller_is_still || frames.refers_to(call.caller, generator));
}

// C code can call any function, so the caller's instruction rules out only a few cases.
CallCheck check_call_through_c(const FrameReader& frames, const Call& call) {
  const Action action = call.caller.site().action;
  if (action == Action::Returns || action == Action::Inert) return CallCheck::Contradicted;
  if (const Address generator = frames.generator_of(call.callee))
    return check_resumption_through_c(frames, call, generator);
  return CallCheck::Confirmed;  // A frame in the data stack was copied within nanoseconds of its caller.
}

// A generator passes a `throw` on to the one that it delegates to without running, and so stays where it yielded.
CallCheck check_operands(const FrameReader& frames, const Call& call) {
  if (call.callee.owner == Owner::Generator && is_at_delegation(call.caller) &&
      frames.refers_to(call.caller, frames.generator_of(call.callee)))
    return CallCheck::Confirmed;
  // Such a generator gets no entry frame, although C code has linked it to its caller.
  const bool is_thrown_into = is_at_delegation(call.callee) && call.caller.site().action == Action::Calls;
  if (call.through_c || is_thrown_into) return check_call_through_c(frames, call);
  return call.callee.owner == Owner::Thread ? check_direct_call(frames, call) : check_direct_resumption(frames, call);
}

}  // namespace

bool is_at_delegation(const ChainedFrame& frame) {
  const auto resumes = [&](std::uint32_t unit) { return frame.code->sites[unit].action == Action::Resumes; };
  return frame.owner == Owner::Generator && frame.unit >= 2 && !resumes(frame.unit) &&
         (resumes(frame.unit - 1) || resumes(frame.unit - 2));
}

// Each doubt uses up `kLongStreak` calls of the streak, so an instruction that really has several callees is doubted in
// at most 1 call of 32. A first callee starts with a streak, or the first tears at each instruction would pass.
bool breaks_streak(const ChainedFrame& caller, const ChainedFrame& callee) {
  Site& site = caller.site();
  if (site.last_callee == 0) {
    site.last_callee = tag_of(callee);
    site.streak = kFirstStreak;
  }
  if (site.last_callee == tag_of(callee)) {
    if (site.streak < kMaxStreak) ++site.streak;
    return false;
  }
  const bool doubted = site.streak >= kLongStreak;
  site.streak = doubted ? static_cast<std::uint8_t>(site.streak - kLongStreak) : 0;
  if (!doubted) site.last_callee = tag_of(callee);
  return doubted;
}

bool is_steady_callee(const ChainedFrame& caller, const ChainedFrame& callee) {
  return caller.site().last_callee == tag_of(callee) && caller.site().streak > kFirstStreak + 2;
}

CallCheck check_call(const FrameReader& frames, const Call& call) {
  const CallCheck check = check_operands(frames, call);
  if (check != CallCheck::Confirmed) return check;
  // What the copy lacked was read later, and a first call has no streak to show a tear.
  const auto is_copied = [&] { return frames.peek(call.caller.address) && frames.peek(call.callee.address); };
  if (call.caller.site().last_callee == 0 && !call.caller_is_still && !is_copied()) return CallCheck::Unconfirmed;
  return breaks_streak(call.caller, call.callee) ? CallCheck::Unconfirmed : check;
}

}  // namespace pystack::python
