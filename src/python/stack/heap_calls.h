#pragma once

#include "python/stack/heap_path.h"

namespace pystack::python {

// Adds to each frame's `CallHistory` what the path, just traced in `copy`, shows about its caller and its call. Sets
// `HeapFrame::shows_call`.
void learn_calls(HeapPath& path, Mirror& copy, const Objects& objects);

// The same for the call of the frame at `index`, once that is beyond doubt.
void learn_proven_call(HeapPath& path, std::size_t index);

}  // namespace pystack::python
