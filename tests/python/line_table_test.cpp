#include "python/code/line_table.h"

#include <random>

#include "catch.h"

namespace pystack::python {
namespace {

Read<LineTable> decode(const std::vector<std::uint8_t>& bytes, int first_line,
                       LineFormat format = LineFormat::Positions) {
  return LineTable::decode(format, std::as_bytes(std::span(bytes)), first_line, 1000);
}

void append_varint(std::vector<std::uint8_t>& bytes, int value) {
  for (; value >= 64; value >>= 6) bytes.push_back(static_cast<std::uint8_t>(0x40 | (value & 0x3F)));
  bytes.push_back(static_cast<std::uint8_t>(value));
}

}  // namespace

TEST_CASE("each kind of entry gives its position") {
  const Read<LineTable> table = decode({0x80 | 2 << 3 | 1, 0x35,  // Short: two units, columns 19 to 24.
                                        0x80 | 12 << 3, 0, 100,   // Two lines on. A zero byte ends nothing.
                                        0x80 | 15 << 3,           // No location.
                                        0x80 | 13 << 3, 3,        // One line back, without columns.
                                        0x80 | 14 << 3, 0x48, 0x03, 2, 5, 0},
                                       10);
  REQUIRE(table);
  CHECK(table->at(0) == Position{10, 10, 19, 24});
  CHECK(table->at(1) == Position{10, 10, 19, 24});
  CHECK(table->at(2) == Position{12, 12, 0, 100});
  CHECK(table->at(3) == Position{});
  CHECK(table->at(4) == Position{11, 11, -1, -1});
  CHECK(table->at(5) == Position{111, 113, 4, -1});
  CHECK(table->at(6) == Position{});
}

TEST_CASE("the older formats give lines") {
  const auto lines = [](const Read<LineTable>& table) {
    std::vector<int> found;
    found.reserve(5);
    for (std::size_t unit = 0; unit < 5; ++unit) found.push_back(table.value().at(unit).line);
    return found;
  };
  // A change of line too large for a byte takes two pairs.
  CHECK(lines(decode({0, 1, 4, 127, 0, 73, 2, 0xFE}, 10, LineFormat::Steps)) == std::vector{11, 11, 211, 209, 209});
  CHECK(lines(decode({2, 1, 0, 127, 2, 73, 2, 0x80, 2, 0xFE}, 10, LineFormat::Ranges)) ==
        std::vector{11, 211, -1, 209, -1});
  CHECK(decode({2, 1, 2}, 1, GENERATE(LineFormat::Steps, LineFormat::Ranges)).error() == Fault::Malformed);
}

TEST_CASE("a table that is cut short or out of step is refused") {
  CHECK(decode({0x80 | 14 << 3, 0x48}, 1).error() == Fault::Malformed);
  CHECK(decode({0x80 | 15 << 3, 0x05, 0x00}, 1).error() == Fault::Malformed);
}

TEST_CASE("random positions survive encoding") {
  std::mt19937 random(GENERATE(range(0U, 20U)));
  const auto below = [&](unsigned limit) { return static_cast<int>(random() % limit); };
  std::vector<std::uint8_t> bytes;
  std::vector<Position> positions;
  for (int entry = 0, line = 1; entry < 100; ++entry) {
    const int units = 1 + below(8);
    const int start = below(1 << 30);
    const Position position{start, start + below(50), below(5000) - 1, below(5000) - 1};
    const int change = position.line - std::exchange(line, position.line);
    bytes.push_back(static_cast<std::uint8_t>(0x80 | 14 << 3 | (units - 1)));
    for (const int value : {change < 0 ? -change << 1 | 1 : change << 1, position.end_line - position.line,
                            position.column + 1, position.end_column + 1}) {
      append_varint(bytes, value);
    }
    positions.insert(positions.end(), static_cast<std::size_t>(units), position);
  }
  const Read<LineTable> table = decode(bytes, 1);
  REQUIRE(table);
  std::vector<Position> decoded;
  decoded.reserve(positions.size());
  for (std::size_t unit = 0; unit < positions.size(); ++unit) decoded.push_back(table->at(unit));
  CHECK(decoded == positions);
}

TEST_CASE("random bytes give a table or a refusal") {
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    std::vector<std::uint8_t> bytes(random() % 24);
    for (std::uint8_t& byte : bytes) byte = static_cast<std::uint8_t>(random() | (round % 2 == 0 ? 0xC0 : 0));
    const Read<LineTable> table = decode(bytes, static_cast<int>(random()), static_cast<LineFormat>(round % 3));
    REQUIRE((table ? table->at(random() % 64).line >= -1 : table.error() == Fault::Malformed));
  }
}

}  // namespace pystack::python
