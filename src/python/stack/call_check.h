#pragma once

#include "python/stack/frame_reader.h"

namespace pystack::python {

// A copy of a running thread is not made in one instant. It can be torn: it shows a caller from before a return under a
// callee from after the next call, with every pointer valid. This says whether the copy itself shows that a call is
// real.
enum class CallCheck : std::uint8_t {
  Confirmed,     // The caller is at an instruction that makes such a call, and has the callee among its operands.
  Unconfirmed,   // The call is possible, but the copy does not show it.
  Contradicted,  // The caller's instruction cannot make this call, or has long called something else.
};

struct Call {
  const ChainedFrame& caller;
  const ChainedFrame& callee;
  bool through_c;        // An entry frame lies between the two.
  bool caller_is_still;  // Earlier copies showed the caller at the same instruction.
};

// Whether the frame is a generator that has passed on the yield of another. It then stands at the `YIELD_VALUE` or the
// `RESUME` that follow its `SEND`.
bool is_at_delegation(const ChainedFrame& frame);

// A tear between a caller's instruction pointer and its value stack leaves no trace in the copy. The only sign is a new
// callee at an instruction that has long called another. This looks for that, and records the callee in the `Site`.
bool breaks_streak(const ChainedFrame& caller, const ChainedFrame& callee);

// Whether the caller's instruction has called this code several times, and hardly any other.
bool is_steady_callee(const ChainedFrame& caller, const ChainedFrame& callee);

// It includes `breaks_streak`.
CallCheck check_call(const FrameReader& frames, const Call& call);

}  // namespace pystack::python
