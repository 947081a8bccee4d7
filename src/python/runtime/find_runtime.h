#pragma once

#include "base/result.h"
#include "python/layout/layout.h"
#include "target/page_cache.h"

namespace pystack::python {

struct FoundRuntime {
  Address address = 0;  // Of `_PyRuntime`.
  Layout layout;
};

// Looks for a live CPython in the executable and in every library of the target.
Result<FoundRuntime> find_runtime(Target& target);

// A cookie proves nothing: a library's runtime keeps it when a copy relocation has moved the live one into the
// executable, and so does a second mapping of the file. Only a live runtime has a thread that points back.
bool is_live(PageCache& memory, const FoundRuntime& runtime);

}  // namespace pystack::python
