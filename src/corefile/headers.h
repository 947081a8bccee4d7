#pragma once

#include <span>
#include <vector>

#include "corefile/dumped_memory.h"
#include "corefile/notes.h"

// An error's message here continues a sentence that starts with the file's name.
namespace pystack::corefile {

struct Headers {
  std::vector<Segment> segments;
  Notes notes;
  std::uint64_t full_size = 0;  // Of the file, had it not been truncated.
  bool notes_are_cut = false;
};

// Whether a file that starts so is a core that we can read.
Result<void> check_header(std::span<const std::byte> start);

Result<Headers> read_headers(const InputFile& file);

}  // namespace pystack::corefile
