#pragma once

#include <optional>
#include <string>
#include <vector>

#include "corefile/input_file.h"

namespace pystack::corefile {

// A mapping of the process. Its first `dumped` bytes were written to the core, at `offset`.
struct Segment {
  Address start = 0;
  Address end = 0;
  std::uint64_t offset = 0;
  std::uint64_t dumped = 0;
  bool writable = false;
  bool executable = false;
};

// The memory that is in the core itself.
class DumpedMemory {
 public:
  // A run of bytes from some address on that are either all in the core or all left out of it.
  struct Extent {
    std::uint64_t size = 0;
    std::optional<std::uint64_t> offset;  // Their offset in the core, if dumped. A truncated core may end before it.
    bool writable = false;
  };

  DumpedMemory(InputFile file, std::vector<Segment> segments);

  [[nodiscard]] const std::vector<Segment>& segments() const { return segments_; }
  [[nodiscard]] const InputFile& file() const { return file_; }
  [[nodiscard]] Extent extent_at(Address address) const;

  // These read within one segment.
  [[nodiscard]] bool read(Address address, std::span<std::byte> into) const;
  [[nodiscard]] std::optional<Address> word(Address address) const;
  [[nodiscard]] std::string text(Address address, std::size_t max_size) const;

 private:
  InputFile file_;
  std::vector<Segment> segments_;  // By address.
};

}  // namespace pystack::corefile
