#pragma once

#include "python/stack/frame_reader.h"

namespace pystack::python {

// A copy of a running thread is not made in one instant. It can show a caller from before a return beside a callee
// from after the next call, with every pointer valid. This says how far the copy itself shows that a call is real.
enum class Evidence : std::uint8_t {
  Sound,     // The caller is at an instruction that makes such a call, and has the callee among its operands.
  Doubtful,  // It could be, but the copy does not show it.
  Contrary,  // The instruction, or all that it has done so far, speaks against it.
};

struct Call {
  const ChainedFrame& caller;
  const ChainedFrame& callee;
  bool through_c;        // An entry from C stands between the two.
  bool caller_is_still;  // Earlier copies showed the caller at the same instruction.
};

// Also learns from the call what its instruction is wont to do.
Evidence weigh(const FrameReader& frames, const Call& call);

// A frame on the heap does not name its function, but the caller holds that for as long as the call lasts. For a
// class, a bound method or an operator there is no such evidence. `may_read` allows reads to find the function.
bool holds_function(const FrameReader& frames, const ChainedFrame& caller, CachedCode& code, bool may_read);

// Whether the caller stands at a loop or an await, and holds the generator. Its code remembers that.
bool loops_over(const FrameReader& frames, const ChainedFrame& caller, CachedCode& code, Address generator);

}  // namespace pystack::python
