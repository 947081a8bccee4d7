#include "python/line_table.h"

#include <algorithm>
#include <limits>

#include "base/byte_cursor.h"

namespace pystack::python {
namespace {

// An entry's first byte is 1KKKKLLL: its kind, and the number of units less one. Kinds below 10 are the short form.
constexpr unsigned kOneLine = 10;
constexpr unsigned kNoColumns = 13;
constexpr unsigned kLong = 14;
constexpr unsigned kNoLocation = 15;

// Six bits a byte, lowest first. Six bytes hold any 32-bit number, and sums of such fit 64 bits.
std::int64_t varint(ByteCursor& bytes) {
  std::int64_t value = 0;
  for (int shift = 0; shift < 36; shift += 6) {
    const std::uint8_t byte = bytes.next();
    value |= std::int64_t{byte & 0x3F} << shift;
    if ((byte & 0x40) == 0) break;
  }
  return value;
}

std::int64_t signed_varint(ByteCursor& bytes) {
  const std::int64_t value = varint(bytes);
  return value & 1 ? -(value >> 1) : value >> 1;
}

std::int32_t narrow(std::int64_t number) {
  return number < 0 || number > std::numeric_limits<std::int32_t>::max() ? -1 : static_cast<std::int32_t>(number);
}

Position next_position(ByteCursor& bytes, unsigned kind, std::int64_t& line) {
  if (kind == kNoLocation) return {};
  if (kind == kLong) {
    line += signed_varint(bytes);
    return {narrow(line), narrow(line + varint(bytes)), narrow(varint(bytes) - 1), narrow(varint(bytes) - 1)};
  }
  if (kind == kNoColumns) {
    line += signed_varint(bytes);
    return {narrow(line), narrow(line)};
  }
  if (kind >= kOneLine) {
    line += kind - kOneLine;
    return {narrow(line), narrow(line), bytes.next(), bytes.next()};
  }
  const std::uint8_t nibbles = bytes.next();
  const auto column = static_cast<std::int32_t>(kind * 8 + (nibbles >> 4));
  return {narrow(line), narrow(line), column, column + (nibbles & 0xF)};
}

}  // namespace

Read<LineTable> LineTable::decode(std::span<const std::byte> bytes, std::int32_t first_line) {
  LineTable table;
  ByteCursor cursor(bytes);
  std::int64_t line = first_line;
  std::uint32_t unit = 0;
  while (!cursor.at_end()) {
    const std::uint8_t head = cursor.next();
    unit += (head & 7U) + 1;
    const Position position = next_position(cursor, head >> 3 & 0xFU, line);
    if ((head & 0x80) == 0 || cursor.overran()) return fail(Fault::Malformed);
    if (!table.runs_.empty() && table.runs_.back().position == position) table.runs_.pop_back();
    table.runs_.push_back({unit, position});
  }
  return table;
}

Position LineTable::at(std::size_t unit) const {
  const auto run = std::upper_bound(runs_.begin(), runs_.end(), unit,
                                    [](std::size_t wanted, const Run& next) { return wanted < next.end_unit; });
  return run == runs_.end() ? Position{} : run->position;
}

}  // namespace pystack::python
