#pragma once

#include "base/result.h"
#include "python/layout/layout.h"
#include "target/page_cache.h"

namespace pystack::python {

struct FoundRuntime {
  Address address = 0;  // Of `_PyRuntime`.
  Layout layout;
  bool is_standalone = false;  // The executable is `python` itself, and not a program that embeds it.
};

// Looks for a live CPython in the executable and in every library of the target.
Result<FoundRuntime> find_runtime(Target& target);

// Whether the runtime has a `PyThreadState` that points back to its interpreter. The cookie of `_Py_DebugOffsets` is no
// proof: an unused `_PyRuntime` has it too, in a second mapping of the file, or in a library after a copy relocation
// has moved the live one into the executable.
bool is_live(PageCache& memory, const FoundRuntime& runtime);

}  // namespace pystack::python
