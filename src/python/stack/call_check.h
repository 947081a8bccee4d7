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

// Also records the callee in the caller's `Site`, for the checks of later calls.
CallCheck check_call(const FrameReader& frames, const Call& call);

// Whether the caller is at a call and has a function with this code on its value stack. A `PyFrameObject` does not
// point to its function, but the caller keeps the function there for as long as the call lasts. That fails for a class,
// a bound method or an operator. `may_read` allows extra reads of the target to find the `PyFunctionObject`.
bool holds_function(const FrameReader& frames, const ChainedFrame& caller, CachedCode& code, bool may_read);

// Whether the caller is at a loop or an await, and has the generator on its value stack. If so, the caller is noted in
// `code.looped_over_by`.
bool loops_over(const FrameReader& frames, const ChainedFrame& caller, CachedCode& code, Address generator);

}  // namespace pystack::python
