#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/result.h"
#include "python/layout/layout.h"
#include "target/page_cache.h"

// The messages here go on from "process N runs ".
namespace pystack::python {

// The layout of the CPython whose `_PyRuntime` is at `runtime`. Fails with Unsupported, or with NotRunning if it has
// no table of offsets and no known layout leads to its `sys` module.
Result<Layout> read_layout(PageCache& memory, Address runtime);

// Whether the `kRuntimeSignatureSize` bytes could be the first of a running interpreter's `_PyRuntime`.
constexpr std::size_t kRuntimeSignatureSize = 16;
bool could_open_runtime(const std::byte* bytes);

// Names a Python that we do not read, if an image that `exports` such symbols is one. Only a symbol that is there
// counts: one that is missing may be on a page that could not be read.
std::optional<std::string> name_other_python(const std::function<bool(std::string_view)>& exports);

Error unsupported(const std::string& what, std::string_view remedy = "run the program on one of those");

}  // namespace pystack::python
