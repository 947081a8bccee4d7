#pragma once

#include "base/result.h"
#include "python/layout/layout.h"
#include "target/target.h"

namespace pystack::python {

struct FoundRuntime {
  Address address = 0;  // Of `_PyRuntime`.
  Layout layout;
};

// Looks for a live CPython in the executable and in every library of the target.
Result<FoundRuntime> find_runtime(Target& target);

}  // namespace pystack::python
