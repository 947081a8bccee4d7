#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "python/layout/layout.h"

namespace pystack::python {

// The table of offsets with which `_PyRuntime` opens.
class DebugOffsets {
 public:
  explicit DebugOffsets(std::span<const std::byte> bytes) : bytes_(bytes) {}

  // The entry at that byte of the table, plus `delta`.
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
  std::size_t table_size;  // 0 if that version has no table.
  void (*fill)(Layout& layout, DebugOffsets& table);
};

// In rising order of version.
std::span<const Schema> schemas();

// Schemas are those of Linux on x86-64. This changes what differs on the system of this build, and gives false if
// that is not known for the minor. The system's folder defines it.
bool fit_to_system(unsigned minor_number, Layout& layout, DebugOffsets& table);

}  // namespace pystack::python
