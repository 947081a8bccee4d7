#include "python/inspect/variables.h"

#include <random>

#include "catch.h"
#include "python/inspect/bytecode.h"
#include "python/layout/schema.h"

namespace pystack::python {
namespace {

void append_number(std::vector<std::byte>& table, std::uint32_t number) {
  for (int shift = 24; shift > 0; shift -= 6) {
    if (number >> shift != 0) table.push_back(static_cast<std::byte>(0x40 | (number >> shift & 0x3F)));
  }
  table.push_back(static_cast<std::byte>(number & 0x3F));
}

}  // namespace

TEST_CASE("a table of handlers gives its whole entries, wherever it is cut") {
  std::mt19937 random(GENERATE(range(0U, 100U)));
  const auto some = [&] { return static_cast<std::uint32_t>(random() % (1U << random() % 20)); };
  std::vector<std::byte> table;
  std::vector<Scope::Handler> written;
  std::vector<std::size_t> ends;
  for (std::uint32_t at = 0; written.size() < 8; at = written.back().end) {
    const std::uint32_t begin = at + some();
    const Scope::Handler next{begin, begin + some(), some(), some(), random() % 2 == 0};
    const std::size_t first = table.size();
    for (const std::uint32_t number :
         {begin, next.end - begin, next.target, 2 * next.depth + (next.saves_lasti ? 1 : 0)}) {
      append_number(table, number);
    }
    table[first] |= std::byte{0x80};
    written.push_back(next);
    ends.push_back(table.size());
  }
  table.resize(random() % (table.size() + 1));
  const std::vector<Scope::Handler> read = decode_handlers(table);
  REQUIRE(read.size() ==
          static_cast<std::size_t>(std::upper_bound(ends.begin(), ends.end(), table.size()) - ends.begin()));
  for (std::size_t index = 0; index < read.size(); ++index) {
    const auto members = [](const Scope::Handler& of) {
      return std::tuple(of.begin, of.end, of.target, of.depth, of.saves_lasti);
    };
    REQUIRE(members(read[index]) == members(written[index]));
  }
}

TEST_CASE("any bytes give handlers in order") {
  std::mt19937 random(GENERATE(range(0U, 100U)));
  std::vector<std::byte> table(random() % 200);
  for (std::byte& next : table) next = static_cast<std::byte>(random());
  const std::vector<Scope::Handler> read = decode_handlers(table);
  REQUIRE(std::is_sorted(read.begin(), read.end(), [](const auto& a, const auto& b) { return a.begin < b.begin; }));
}

TEST_CASE("any bytes decode as bytecode, in which a unit has a depth only if it has a name") {
  std::mt19937 random(GENERATE(range(0U, 100U)));
  const Schema& schema = schemas()[random() % schemas().size()];
  const std::vector<std::byte> offsets(schema.table_size);
  DebugOffsets table(offsets);
  Layout layout;
  schema.fill(layout, table);
  std::vector<std::byte> units(random() % 400);
  for (std::byte& next : units) next = static_cast<std::byte>(random() % (random() % 2 == 0 ? 8 : 256));
  const std::vector<Scope::Handler> handlers{{0, 1, static_cast<std::uint32_t>(random() % 300), UINT32_MAX, true}};
  const Bytecode bytecode = Bytecode::decode(layout, units, handlers, 5);
  REQUIRE(bytecode.at_unit.size() == units.size() / 2);
  REQUIRE(bytecode.is_rebound.size() == 5);
  const auto has_unnamed_depth = [&](const Bytecode::Instruction& next) {
    // A number that is no opcode has no name either.
    return next.name.data() == nullptr && next.depth != Bytecode::kUnknownDepth;
  };
  REQUIRE(std::none_of(bytecode.at_unit.begin(), bytecode.at_unit.end(), has_unnamed_depth));
}

}  // namespace pystack::python
