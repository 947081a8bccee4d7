#pragma once

#include "snapshot/dump.h"

namespace pystack {

using SourceLines = decltype(Dump::sources);

// An empty text for each line at which a frame of the dump stands.
SourceLines lines_of(const Dump& dump);

// Fills them in, without their indentation, from the files as the target sees them now. It may block.
void read_source_lines(const Target& target, SourceLines& lines);

// The same for the content of one file.
void pick_lines(std::string_view content, SourceLines::mapped_type& lines);

}  // namespace pystack
