#include "python/call_evidence.h"

namespace pystack::python {
namespace {

Evidence sound_if(bool shown) { return shown ? Evidence::Sound : Evidence::Doubtful; }

Address generator_of(const FrameReader& frames, const ChainedFrame& frame) {
  return frame.address - frames.layout().generator.frame;
}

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
                  frames.has_operand(call.caller, generator_of(frames, call.callee), -2, -1));
}

// C code can call anything, so there is less to go by. A frame of the data stack was copied within nanoseconds of
// its caller. A generator was copied at another time, so it needs a caller that holds it or has not moved.
Evidence weigh_call_through_c(const FrameReader& frames, const Call& call) {
  if (call.caller.site().action == Action::Returns) return Evidence::Contrary;
  if (call.caller.site().action == Action::Inert) return Evidence::Doubtful;
  return sound_if(call.caller_is_still || call.callee.owner == Owner::Thread ||
                  frames.refers_to(call.caller, generator_of(frames, call.callee)));
}

}  // namespace

Evidence weigh(const FrameReader& frames, const Call& call) {
  if (call.through_c) return weigh_call_through_c(frames, call);
  return call.callee.owner == Owner::Thread ? weigh_direct_call(frames, call) : weigh_direct_resumption(frames, call);
}

}  // namespace pystack::python
