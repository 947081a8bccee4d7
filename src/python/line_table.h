#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/result.h"

namespace pystack::python {

// As in `co_positions()`. What an instruction does not have is -1.
struct Position {
  std::int32_t line = -1;
  std::int32_t end_line = -1;
  std::int32_t column = -1;
  std::int32_t end_column = -1;

  bool operator==(const Position&) const = default;
};

// Where in the source each two-byte unit of a code object's bytecode comes from.
class LineTable {
 public:
  // Decodes `co_linetable`. Fails with Malformed.
  static Read<LineTable> decode(std::span<const std::byte> bytes, std::int32_t first_line);

  // A unit that the table does not reach has no position.
  [[nodiscard]] Position at(std::size_t unit) const;

 private:
  struct Run {
    std::uint32_t end_unit;
    Position position;
  };

  std::vector<Run> runs_;
};

}  // namespace pystack::python
