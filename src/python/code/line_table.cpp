#include "python/code/line_table.h"

#include <algorithm>
#include <limits>

namespace pystack::python {
namespace {

// From 3.11 on, the first byte of an entry is 1KKKKLLL: its `_PyCodeLocationInfoKind`, and its number of code units
// less one. Kinds below 10 are the short form.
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

Position whole_line(std::int64_t line) { return {narrow(line), narrow(line)}; }

Position next_position(ByteCursor& bytes, unsigned kind, std::int64_t& line) {
  if (kind == kNoLocation) return {};
  if (kind == kLong) {
    line += signed_varint(bytes);
    return {narrow(line), narrow(line + varint(bytes)), narrow(varint(bytes) - 1), narrow(varint(bytes) - 1)};
  }
  if (kind == kNoColumns) {
    line += signed_varint(bytes);
    return whole_line(line);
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

void LineTable::extend_to(std::uint64_t end_unit, const Position& position) {
  const auto end = static_cast<std::uint32_t>(std::min<std::uint64_t>(end_unit, units_));
  if (end == (runs_.empty() ? 0 : runs_.back().end_unit)) return;
  if (!runs_.empty() && runs_.back().position == position) runs_.pop_back();
  runs_.push_back({end, position});
}

// `co_lnotab` of 3.9 and before.
void LineTable::decode_steps(ByteCursor& bytes, std::int64_t line) {
  for (std::uint64_t offset = 0; !bytes.at_end(); line += static_cast<std::int8_t>(bytes.next())) {
    offset += bytes.next();
    extend_to((offset + 1) / 2, whole_line(line));
  }
  extend_to(units_, whole_line(line));
}

// `co_linetable` of 3.10.
void LineTable::decode_ranges(ByteCursor& bytes, std::int64_t line) {
  constexpr std::int8_t kNoLine = -128;
  for (std::uint64_t offset = 0; !bytes.at_end();) {
    offset += bytes.next();
    const auto change = static_cast<std::int8_t>(bytes.next());
    if (change != kNoLine) line += change;
    extend_to((offset + 1) / 2, change == kNoLine ? Position{} : whole_line(line));
  }
}

// `co_linetable` of 3.11 and later. False if an entry does not begin where the one before it ends.
bool LineTable::decode_positions(ByteCursor& bytes, std::int64_t line) {
  for (std::uint64_t unit = 0; !bytes.at_end();) {
    const std::uint8_t head = bytes.next();
    if ((head & 0x80) == 0) return false;
    unit += (head & 7U) + 1;
    extend_to(unit, next_position(bytes, head >> 3 & 0xFU, line));
  }
  return true;
}

Read<LineTable> LineTable::decode(LineFormat format, std::span<const std::byte> bytes, std::int32_t first_line,
                                  std::uint32_t units) {
  LineTable table;
  table.units_ = units;
  ByteCursor cursor(bytes);
  bool in_step = true;
  switch (format) {
    case LineFormat::Steps: table.decode_steps(cursor, first_line); break;
    case LineFormat::Ranges: table.decode_ranges(cursor, first_line); break;
    case LineFormat::Positions: in_step = table.decode_positions(cursor, first_line); break;
  }
  if (!in_step || cursor.overran()) return fail(Fault::Malformed);
  return table;
}

Position LineTable::at(std::size_t unit) const {
  const auto run = std::upper_bound(runs_.begin(), runs_.end(), unit,
                                    [](std::size_t wanted, const Run& next) { return wanted < next.end_unit; });
  return run == runs_.end() ? Position{} : run->position;
}

}  // namespace pystack::python
