#pragma once

#include "python/frame_reader.h"

namespace pystack::python {

// A copy of a running thread is not made in one instant. It can show a caller from before a return beside a callee
// from after the next call, with every pointer valid. This says how far the copy itself shows that a call is real.
enum class Evidence : std::uint8_t {
  Sound,     // The caller is at an instruction that makes such a call, and has the callee among its operands.
  Doubtful,  // It could be, but the copy does not show it.
  Contrary,  // No ordinary instruction makes such a call.
};

struct Call {
  const ChainedFrame& caller;
  const ChainedFrame& callee;
  bool through_c;        // An entry from C stands between the two.
  bool caller_is_still;  // The copy before this one showed the caller at the same instruction.
};

// Also learns from the call what its instruction is wont to do.
Evidence weigh(const FrameReader& frames, const Call& call);

// Whether the calls from there keep going to that code. A few suffice where the operands have borne them out.
bool always_calls(const Site& site, Address code);

}  // namespace pystack::python
