#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/result.h"
#include "python/layout/schema.h"
#include "target/page_cache.h"

// A CPython that is newer than every schema is read with the newest one, and the offsets in its own table.
namespace pystack::python {

// `_Py_DebugOffsets` has no names, and each release so far has inserted entries all through it. This finds the entries
// of a `known` table in a `newer` one, by the likeness of their values, and returns them in the known order. `newer`
// must be no shorter, and may go on past the end of its table.
std::vector<std::uint64_t> align_table(std::span<const std::uint32_t> known, std::span<const std::uint64_t> newer);

// Fails with Malformed if the offsets do not lead to a thread's Python frames, and with Unmapped if there are none yet.
Read<Layout> assume_layout(PageCache& memory, Address runtime, const Version& version, const Schema& newest);

// What to tell the user about a version whose layout is assumed.
std::optional<std::string> warning_about(const Version& version);

}  // namespace pystack::python
