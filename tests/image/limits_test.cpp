// The limits of PE, PDB and Mach-O. tests/integration/large_limits.py runs these under caps on memory and time.
#include "catch.h"
#include "fixtures/fake_macho.h"
#include "fixtures/fake_pe.h"
#include "image/macho/tables.h"
#include "image/pe/pdb.h"
#include "image/pe/registered_tables.h"

namespace pystack::test {
namespace {

constexpr std::uint32_t kKi = 1U << 10;
constexpr std::uint32_t kMi = 1U << 20;
constexpr auto kRoom = static_cast<std::uint32_t>(kPage);  // Where a `FakeImage` has it.

}  // namespace

TEST_CASE("the sections of a PE image", "[.limits]") {
  const auto count = GENERATE(as<std::uint16_t>(), 96, 97, 0xFFFF);
  FakeImage fake(4 * kMi);
  fake.write(0x86, pack(count));
  CHECK(pe::read_headers(fake.memory, fake.base).value_or(pe::Headers()).sections.size() == 96);
}

TEST_CASE("the exports of a PE image", "[.limits]") {
  const auto count = GENERATE(64 * kKi, 64 * kKi + 1, ~0U);
  FakeImage fake(kMi);
  fake.set_exports({{"a", kCode}});
  fake.write(kExports + 20, pack(1U, count, kExports + 0x40, kRoom, kRoom));
  std::uint32_t seen = 0;
  pe::for_each_export(fake.memory, pe::read_headers(fake.memory, fake.base).value_or(pe::Headers()),
                      [&](std::string_view /*name*/, std::uint32_t offset) { seen += offset == kCode ? 1 : 0; });
  CHECK(seen == 64 * kKi);
}

TEST_CASE("the functions of a PE image", "[.limits]") {
  constexpr std::uint32_t kLimit = 2 * kMi;
  FakeImage fake(32 * kMi);
  for (std::uint32_t index = 0; index <= kLimit; ++index)
    fake.target.put(fake.base + kRoom + Address{12} * index, std::array{index, index + 1, kInfo});
  const pe::FunctionTable table(fake.memory, fake.base, fake.base + kRoom, GENERATE(kLimit + 1, ~0U));
  CHECK(table.covers(fake.base + kLimit - 1));
  CHECK_FALSE(table.covers(fake.base + kLimit));
}

TEST_CASE("chained unwind entries", "[.limits]") {
  const auto count = GENERATE(32U, 33U);
  FakeImage fake(2 * kRoom);
  const Address function = fake.add_function("01 00 00 00");
  std::uint32_t info = kInfo;
  for (std::uint32_t link = 1; link < count; ++link) {
    const std::uint32_t next = kRoom + 16 * link;
    fake.write(info, pack(0x21U, kCode, kCode + 0x40, next));
    fake.write(info = next, pack(1U));
  }
  CHECK(fake.table().row_at(function).has_value() == (count == 32));
}

TEST_CASE("the tables that JITs have registered", "[.limits]") {
  const auto count = GENERATE(64 * kKi, 64 * kKi + 1);
  FakeImage fake(16 * kMi);
  fake.set_exports({{"RtlGetFunctionTableListHead", kCode}});
  fake.write(kCode, from_hex("488d05 f9030000 c3"));
  const Address head = fake.base + kData;
  Address previous = head;
  for (Address index = 0; index < count; ++index) {
    const Address node = fake.base + kRoom + 0x60 * index;
    fake.target.put(previous, node);
    fake.target.write(node, pack(head, previous, Address{0x5000}));
    fake.target.put(node + 0x54, 1U);
    previous = node;
  }
  fake.target.put(head + kWord, previous);
  const pe::RegisteredTables list(fake.memory, pe::read_headers(fake.memory, fake.base).value_or(pe::Headers()));
  CHECK(list.read().value_or(std::vector<pe::RegisteredTable>()).size() == (count == 64 * kKi ? count : 0));
}

TEST_CASE("the bytes that are read of a PDB", "[.limits]") {
  // Each object file claims the one stream of 1 MiB. The other streams take a part of the 1,024th.
  const auto objects = GENERATE(1023U, 1024U, 10'000U);
  Bytes pdb(std::size_t{6} * kMi);
  const auto put = [&](std::size_t block, std::size_t offset, const auto& bytes) {
    std::memcpy(&pdb[block * kMi + offset], bytes.data(), bytes.size());
  };
  put(0, 0, std::string_view("Microsoft C/C++ MSF 7.00\r\n\032DS"));
  put(0, 32, pack(kMi, 0U, 6U, 36U, 0U, 1U));
  put(1, 0, pack(2U));
  put(2, 0, pack(5U, 0U, 28U, 0U, 64 + 68 * objects, kMi, 3U, 4U, 5U));
  put(4, 20, pack(0U, 68 * objects));
  for (std::size_t index = 0; index < objects; ++index) put(4, 64 + 68 * index + 34, pack(std::uint16_t{4}, 48U));
  put(5, 4, from_hex("2a00 0f11"));
  put(5, 8 + 28, from_hex("10000000 0100 00 6f776e00"));
  const File file(std::tmpfile());
  REQUIRE(std::fwrite(pdb.data(), 1, pdb.size(), file.get()) == pdb.size());
  int seen = 0;
  pe::for_each_function(file.get(), {}, {{{}, {0x1000, 0x100}}},
                        [&](std::string_view /*name*/, std::uint32_t /*offset*/, std::uint32_t /*size*/) { ++seen; });
  CHECK(seen == 1023);
}

TEST_CASE("the load commands of a Mach-O image", "[.limits]") {
  const auto size = GENERATE(as<std::uint32_t>(), kMi, kMi + 4, ~0U);
  FakeTarget target;
  const Address start = FakeMacho(target, FakeMacho::kArm, true).start;
  target.blocks()[start].resize(std::size_t{2} * kMi);
  target.put(start + 20, size);
  PageCache memory(target);
  CHECK(macho::read_headers(memory, start).has_value() == (size == kMi));
}

TEST_CASE("the symbols and the functions of a Mach-O image", "[.limits]") {
  constexpr Address kLimit = Address{4} * kMi;
  FakeTarget target;
  macho::Headers headers;
  headers.text = {0, 2 * kLimit};
  headers.function_starts = {target.allocate(kLimit + 1), kLimit + 1};
  target.write(headers.function_starts.start, Bytes(kLimit + 1, std::byte{1}));
  headers.symbols = {target.allocate(16 * (kLimit + 1)), GENERATE(16 * (kLimit + 1), ~Address{0})};
  for (Address index = 0; index <= kLimit; ++index)
    target.put(headers.symbols.start + 16 * index, std::array{Address{0x0E} << 32, index});
  PageCache memory(target);
  CHECK(macho::read_function_starts(memory, headers).size() == kLimit);
  CHECK(macho::Symbols(memory, headers).all_within(headers.text).size() == kLimit);
}

}  // namespace pystack::test
