#pragma once

#include "base/result.h"
#include "python/layout/layout.h"
#include "target/page_cache.h"

namespace pystack::python {

// The layout of the CPython whose `_PyRuntime` is at `runtime`. Fails with Unsupported, and a message that goes
// on from "process N runs ".
Result<Layout> read_layout(PageCache& memory, Address runtime);

}  // namespace pystack::python
