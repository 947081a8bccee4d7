#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "python/layout/layout.h"

namespace pystack::python {

// A copy of `_Py_DebugOffsets`, the table of offsets with which `_PyRuntime` begins from 3.13.
class DebugOffsets {
 public:
  explicit DebugOffsets(std::span<const std::byte> bytes) : bytes_(bytes) {}

  // The entry that lies `position` bytes into the table, plus `delta`.
  std::uint32_t at(std::size_t position, int delta = 0);

  // Whether every entry that was asked for could be an offset.
  [[nodiscard]] bool plausible() const { return plausible_; }

 private:
  std::span<const std::byte> bytes_;
  bool plausible_ = true;
};

// How to make the Layout of one minor version.
struct Schema {
  unsigned minor_number;
  std::size_t table_size;  // `sizeof(_Py_DebugOffsets)`, or 0 before 3.13.
  void (*fill)(Layout& layout, DebugOffsets& table);

  // The entries of `_Py_DebugOffsets` in the minor's first release, in which `align_table` finds those of a newer one.
  // Only the newest schemas have them.
  std::span<const std::uint32_t> table = {}, free_threaded_table = {};
};

// In rising order of version.
std::span<const Schema> schemas();

// Schemas describe Linux on x86-64. This changes what differs on the system that we are built for, and returns false if
// those differences are not known for the minor version. Each system's `differences.cpp` defines it.
bool fit_to_system(unsigned minor_number, Layout& layout, DebugOffsets& table);

}  // namespace pystack::python
