#pragma once

#include <cstdint>
#include <span>

#include "python/inspect/variables.h"

namespace pystack::python {

// A number that stays the same throughout the call of the last of these frames, and mostly differs for the next call at
// the same address. It is a hash of what cannot change during a call: the arguments that the function never rebinds,
// and the variables and loops of its nearest callers. Numbers and strings count by their value, and other objects by
// their address. `frames` are outermost first.
std::uint64_t identify_call(const Variables& variables, std::span<const LiveFrame> frames);

}  // namespace pystack::python
