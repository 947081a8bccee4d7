#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/byte_cursor.h"
#include "base/result.h"
#include "python/layout/layout.h"

namespace pystack::python {

// As in `co_positions()`. What an instruction does not have is -1.
struct Position {
  std::int32_t line = -1;
  std::int32_t end_line = -1;
  std::int32_t column = -1;
  std::int32_t end_column = -1;

  bool operator==(const Position&) const = default;
};

// The source position of each `_Py_CODEUNIT`, decoded from `co_linetable` or, before 3.10, from `co_lnotab`.
class LineTable {
 public:
  // Decodes the positions of the first `units` code units. Fails with Malformed.
  static Read<LineTable> decode(LineFormat format, std::span<const std::byte> bytes, std::int32_t first_line,
                                std::uint32_t units);

  // A unit that the table does not reach has no position.
  [[nodiscard]] Position at(std::size_t unit) const;

  [[nodiscard]] bool has_one_line() const { return runs_.size() == 1; }

 private:
  struct Run {
    std::uint32_t end_unit;
    Position position;
  };

  void extend_to(std::uint64_t end_unit, const Position& position);
  void decode_steps(ByteCursor& bytes, std::int64_t line);
  void decode_ranges(ByteCursor& bytes, std::int64_t line);
  bool decode_positions(ByteCursor& bytes, std::int64_t line);

  std::uint32_t units_ = 0;
  std::vector<Run> runs_;
};

}  // namespace pystack::python
