#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/result.h"
#include "python/layout/layout.h"
#include "target/page_cache.h"

// The caller puts "process N runs " before the message of each error from here.
namespace pystack::python {

// The layout of the CPython whose `_PyRuntime` is at `runtime`. Fails with Unsupported, or with NotRunning if it has
// no `_Py_DebugOffsets` and no known layout leads to its `sys` module.
Result<Layout> read_layout(PageCache& memory, Address runtime);

// Whether the `kRuntimeSignatureSize` bytes could be the first of a running interpreter's `_PyRuntime`.
constexpr std::size_t kRuntimeSignatureSize = 16;
bool could_open_runtime(const std::byte* bytes);

// The name of a Python that we do not support, such as "PyPy", if the symbols that an image `exports` show it to be
// one. Only the presence of a symbol counts, since one that seems missing may be on a page that could not be read.
std::optional<std::string> name_other_python(const std::function<bool(std::string_view)>& exports);

// The error for a Python that we cannot read, with the versions that we can.
Error unsupported(const std::string& what, std::string_view remedy = "run the program on one of those");

}  // namespace pystack::python
