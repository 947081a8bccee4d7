#include <random>

#include "catch.h"
#include "fixtures/fake_target.h"
#include "python/layout/read_layout.h"

namespace pystack::test {
namespace {

// A table of offsets in which every entry is 64, but those of a frame's size and of the collector's flag.
struct Table {
  explicit Table(std::uint32_t version) {
    for (Address entry = 0; entry < kPage; entry += kWord) target.put(runtime + entry, std::uint64_t{64});
    target.write(runtime, std::as_bytes(std::span("xdebugpy", 8)));
    target.put(runtime + 8, std::uint64_t{version});
    target.put(runtime + 16, std::uint64_t{0});
    target.put(runtime + kLocalsEntryOf314, std::uint64_t{80});
    target.put(runtime + kCollectingEntryOf314, std::uint64_t{200});
  }

  Result<python::Layout> read() {
    PageCache memory(target);
    return python::read_layout(memory, runtime);
  }

  static constexpr Address kLocalsEntryOf314 = 280;
  static constexpr Address kCollectingEntryOf314 = 656;
  FakeTarget target;
  Address runtime = target.allocate(kPage);
};

bool says(const Result<python::Layout>& layout, const std::string& words) {
  return !layout && layout.error().kind == ErrorKind::Unsupported &&
         layout.error().message.find(words) != std::string::npos;
}

}  // namespace

TEST_CASE("offsets come from the target's table") {
  const Result<python::Layout> layout = Table(0x030E63F0).read();
  REQUIRE(layout);
  CHECK(layout->version.text() == "3.14.99");
  CHECK(layout->frame.header_size == 80);
  CHECK(layout->thread.chunk.offset == 64);
  CHECK(layout->thread.id.offset == 56);
}

TEST_CASE("unknown versions and pre-releases are refused by name") {
  const Result<python::Layout> newer = Table(0x031000F0).read();  // It has no interpreter to check the table against.
  REQUIRE(!newer);
  CHECK(newer.error().kind == ErrorKind::NotRunning);
  CHECK(newer.error().message.starts_with("CPython 3.16.0, whose layout is unknown, and cannot be checked"));
  CHECK(says(Table(0x040E00F0).read(), "CPython 4.14.0, whose layout is unknown"));
  CHECK(says(Table(0x030F00B3).read(), "CPython 3.15.0b3, a pre-release"));
  CHECK(says(Table(0x030E00C1).read(), "CPython 3.14.0rc1, a pre-release"));
}

TEST_CASE("a table that would lead a read out of its copy is refused") {
  Table table(0x030E00F0);
  table.target.put(table.runtime + Table::kLocalsEntryOf314, GENERATE(as<std::uint64_t>(), 0, 64, 5000, ~0ULL));
  CHECK(says(table.read(), "damaged"));
}

TEST_CASE("a random table is refused, or keeps a frame's members in its header") {
  std::mt19937_64 random(1);
  int accepted = 0;
  for (int round = 0; round < 500; ++round) {
    Table table(0x030E00F0);
    for (int count = 0; count < 4; ++count)
      table.target.put(table.runtime + 24 + kWord * (random() % 92), random() >> (random() % 64));
    const Result<python::Layout> layout = table.read();
    if (!layout) continue;
    ++accepted;
    REQUIRE(layout->frame.instruction.end() <= layout->frame.header_size);
    REQUIRE(layout->frame.header_size <= kPage);
  }
  CHECK(accepted > 0);
}

}  // namespace pystack::test
