#pragma once

#include "corefile/input_file.h"
#include "target/file_access.h"

namespace pystack::corefile {

constexpr std::uint64_t kMaxUnpackedSize = std::uint64_t{256} << 30;

struct Unpacked {
  InputFile file;
  bool ends_early = false;  // The compressed stream breaks off.
};

// Decompresses a gzip or zstd core into a sparse temporary file, and returns an uncompressed file unchanged. An error's
// message continues a sentence that starts with the file's name.
Result<Unpacked> unpack(InputFile packed, const FileAccess& files, std::uint64_t max_size = kMaxUnpackedSize);

}  // namespace pystack::corefile
