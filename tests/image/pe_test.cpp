#include <fmt/format.h>

#include "catch.h"
#include "fixtures/fake_pe.h"
#include "image/pe/pdb.h"
#include "image/pe/pe_image.h"
#include "image/pe/registered_tables.h"

namespace pystack::test {
namespace {

// Such as "r7+16 r16@-8 r3@-16": the CFA, and where each register lies from it.
std::string text_of(const std::optional<UnwindRow>& row) {
  if (!row) return "none";
  std::string text = fmt::format("r{}{:+}", row->cfa_register, row->cfa_offset);
  for (const UnwindRow::Rule& rule : row->rules) {
    if (rule.is_in_memory) text += fmt::format(" r{}@{}", rule.number, rule.offset);
  }
  return text;
}

// push rbx; push r12; sub rsp, 0x28
constexpr std::string_view kPlainInfo = "01 07 03 00 0742 03c0 0130";
constexpr std::string_view kPlainRow = "r7+64 r16@-8 r12@-24 r3@-16";

constexpr std::size_t kBlock = 512;
constexpr pe::Range kText{0x1000, 0x100};

// Its blocks are the header, the list of the directory's blocks, the directory, and then one for each stream.
Bytes fake_pdb() {
  Bytes file(7 * kBlock);
  const auto put = [&](std::size_t offset, const auto& bytes) {
    std::memcpy(&file[offset], bytes.data(), bytes.size());
  };
  put(0, std::string_view("Microsoft C/C++ MSF 7.00\r\n\032DS"));
  put(32, pack(512U, 0U, 7U, 44U, 0U, 1U));
  put(kBlock, pack(2U));
  put(2 * kBlock, pack(6U, 0U, 28U, ~0U, 132U, 20U, 48U, 3U, 4U, 5U, 6U));
  put(3 * kBlock + 12, from_hex("07"));
  put(4 * kBlock + 20, pack(4U, 68U));
  put(4 * kBlock + 64 + 34, pack(std::uint16_t{5}, 48U));
  put(5 * kBlock, from_hex("1200 0e11 02000000 40000000 0100 70756200"));
  put(6 * kBlock + 4, from_hex("2a00 0f11"));
  put(6 * kBlock + 8 + 12, pack(0x30U));
  put(6 * kBlock + 8 + 28, from_hex("10000000 0100 00 6f776e00"));
  return file;
}

std::vector<std::string> functions_in(const Bytes& pdb, std::uint8_t guid = 7) {
  const File file(std::tmpfile());
  REQUIRE(std::fwrite(pdb.data(), 1, pdb.size(), file.get()) == pdb.size());
  std::vector<std::string> found;
  pe::for_each_function(file.get(), {{std::byte{guid}}, ""}, {{{}, kText}},
                        [&](std::string_view name, std::uint32_t offset, std::uint32_t size) {
                          REQUIRE(kText.holds(offset));
                          found.push_back(fmt::format("{} {:x} {:x}", name, offset, size));
                        });
  return found;
}

}  // namespace

TEST_CASE("a PDB names functions only for its own link, and none outside the image if it is damaged") {
  const Bytes whole = fake_pdb();
  CHECK(functions_in(whole) == std::vector<std::string>{"pub 1040 0", "own 1010 30"});
  CHECK(functions_in(whole, 8).empty());
  std::mt19937 random(7);
  for (int round = 0; round < 500; ++round) {
    Bytes pdb = whole;
    for (int count = 0; count < 3; ++count)
      pdb[random() % 7 * kBlock + random() % 112] = static_cast<std::byte>(random());
    CHECK(functions_in(damaged(pdb, random)).size() <= 4);
  }
}

TEST_CASE("a PE image gives its exports and sections from memory") {
  FakeImage fake;
  fake.set_exports({{"Forwarded", kExports + 0x1F0}, {"Outside", kPage}, {"Py_Main", kCode}, {"_PyRuntime", 0xD00}});
  const MappedFile file{fake.base, fake.base + kPage, "python.exe", true};
  const auto image = pe::open_image(fake.memory, file);
  REQUIRE(image);
  CHECK((*image)->find_exported("Py_Main") == fake.base + kCode);
  CHECK((*image)->find_exported("_PyRuntime") == fake.base + 0xD00);
  for (const char* name : {"Forwarded", "Outside", "Py_Mai", "", "~"}) CHECK((*image)->find_exported(name) == 0);
  CHECK((*image)->find_in_file("PyRuntime", "") == fake.base + 0xD00);
  CHECK((*image)->find_in_file("PyRun", "") == 0);
  CHECK((*image)->writable_data() == std::pair<Address, std::size_t>(fake.base + kData, 0x100));
}

TEST_CASE("a 32-bit program is refused only if it has a Python") {
  struct WithLibrary : FakeTarget {
    std::string path;
    [[nodiscard]] Read<std::vector<MappedFile>> mapped_files() const override { return {{{0, 0, path}}}; }
  } target;
  const Address base = target.allocate(kPage);
  target.write(base, from_hex("4d5a"));
  target.put(base + 0x3C, 0x80U);
  target.write(base + 0x80, from_hex("50450000 4c01"));
  PageCache memory(target);
  const MappedFile file{base, base + kPage, "app.exe", true};
  target.path = R"(\Device\Disk\python\ntdll.dll)";
  CHECK(pe::open_image(memory, file).error().kind == ErrorKind::File);
  target.path = R"(\Device\Disk\python312.dll)";
  CHECK(pe::open_image(memory, file).error().message == "a 32-bit program");
}

TEST_CASE("unwind codes give the row at each step of a prologue") {
  FakeImage fake;
  const Address plain = fake.add_function(kPlainInfo);
  // push rbp; sub rsp, 0x1000; lea rbp, [rsp + 0x20]; mov [rsp + 0x18], rsi; movaps [rsp + 0x30], xmm6
  const Address framed = fake.add_function("01 18 08 25 1868 0300 1264 0300 0d03 0801 0002 0150");
  const Address interrupted = fake.add_function("01 00 02 00 0002 001a");
  const Address with_epilogues = fake.add_function("02 04 03 00 0516 0006 0442");
  const Address unknown = fake.add_function("01 00 01 00 000f");
  const pe::FunctionTable table = fake.table();
  CHECK(text_of(table.row_at(plain)) == "r7+8 r16@-8");
  CHECK(text_of(table.row_at(plain + 1)) == "r7+16 r16@-8 r3@-16");
  CHECK(text_of(table.row_at(plain + 3)) == "r7+24 r16@-8 r12@-24 r3@-16");
  CHECK(text_of(table.row_at(plain + 7)) == kPlainRow);
  CHECK(text_of(table.row_at(framed + 8)) == "r7+4112 r16@-8 r6@-16");
  CHECK(text_of(table.row_at(framed + 0x20)) == "r6+4080 r16@-8 r4@-4088 r6@-16");
  CHECK(text_of(table.row_at(interrupted)) == "r7+24 r16@-8 r7@16");
  CHECK(table.row_at(interrupted)->is_signal_frame);
  CHECK(text_of(table.row_at(with_epilogues + 8)) == "r7+48 r16@-8");
  CHECK(text_of(table.row_at(unknown)) == "none");
  CHECK_FALSE(table.covers(plain - 1));
  CHECK_FALSE(table.covers(unknown + 0x40));
}

TEST_CASE("a part of a function has the frame and the start of the part that it chains to") {
  FakeImage fake;
  const Address first = fake.add_function(kPlainInfo);
  const Address part = fake.add_function("21 05 02 00 0574 0400 00080000 40080000 00070000");
  const Address ring = fake.add_function("21 00 00 00 80080000 c0080000 40070000");
  const pe::FunctionTable table = fake.table();
  CHECK(text_of(table.row_at(part)) == kPlainRow);
  CHECK(text_of(table.row_at(part + 5)) == "r7+64 r16@-8 r5@-32 r12@-24 r3@-16");
  CHECK(table.row_at(part)->function_start == first);
  CHECK(text_of(table.row_at(ring)) == "none");
}

TEST_CASE("an epilogue is read from its instructions") {
  const auto row_before = [](const std::string& code) {
    FakeImage fake;
    const Address function = fake.add_function(kPlainInfo, "9090909090909090" + code);
    fake.add_function(kPlainInfo);
    return text_of(fake.table().row_of_stop(function + 8));
  };
  CHECK(row_before("4883c428 415c 5b c3") == kPlainRow);
  CHECK(row_before("415c 5b c3") == "r7+24 r16@-8 r12@-24 r3@-16");
  CHECK(row_before("5b 48ffe0") == "r7+16 r16@-8 r3@-16");
  for (const char* leaves : {"c3", "f3c3", "e933000000", "eb36", "e900010000", "ff2500000000", "48ffe0"}) {
    CHECK(row_before(leaves) == "r7+8 r16@-8");
  }
  for (const char* stays : {"eb02", "e943000000", "ffe0", "ffd0", "5b 90"}) CHECK(row_before(stays) == kPlainRow);
}

TEST_CASE("the tables that JITs have registered are found by the list of Windows") {
  FakeImage fake;
  fake.set_exports({{"RtlGetFunctionTableListHead", kCode}});
  fake.write(kCode, from_hex("488d05 f9030000 c3"));
  const Address head = fake.base + kData;
  const Address table = fake.target.allocate(0x70);
  const Address callback = fake.target.allocate(0x70);
  fake.target.write(head, pack(callback, table));
  fake.target.write(callback, pack(table, head));
  fake.target.write(table, pack(head, callback, Address{0x5000}));
  fake.target.put(table + 0x30, Address{0x4000});
  fake.target.put(table + 0x54, 3U);
  const pe::RegisteredTables list(fake.memory, *pe::read_headers(fake.memory, fake.base));
  CHECK(list.read() == std::vector<pe::RegisteredTable>{{0x4000, 0x5000, 3}});

  fake.target.put(table, callback);
  fake.memory.forget();
  CHECK_FALSE(list.read());
}

TEST_CASE("the names of MSVC's C++") {
  CHECK(pe::demangle("?run@Pool@net@@QEAAXH@Z") == "net::Pool::run");
  CHECK(pe::demangle("?main@@YAHXZ") == "main");
  CHECK(pe::demangle("??0Pool@net@@QEAA@XZ") == "net::Pool::Pool");
  CHECK(pe::demangle("??1Pool@@QEAA@XZ") == "Pool::~Pool");
  for (const char* other : {"main", "?", "?@@", "??0@@", "??$max@H@std@@YAHHH@Z", "?f@0@@Z"})
    CHECK_FALSE(pe::demangle(other));
}

TEST_CASE("a damaged PE image gives nothing outside itself") {
  FakeImage fake;
  fake.set_exports({{"a", kCode}, {"b", kCode + 0x40}});
  fake.add_function(kPlainInfo, "9090909090909090 415c 5b eb02");
  fake.add_function("21 05 02 00 0574 0400 00080000 40080000 00070000");
  const Bytes whole = *fake.memory.copy(fake.base, kPage);
  std::mt19937 random(7);
  int rows = 0;
  for (int round = 0; round < 500; ++round) {
    fake.write(0, whole);
    for (const std::uint32_t part : {0x80U, 0x108U, kExports + 20, kExports + 0x40, kEntries, kInfo, kInfo + 0x20}) {
      const auto start = whole.begin() + part;
      if (random() % 3 == 0) fake.write(part, damaged({start, start + 24}, random));
    }
    if (const std::optional<pe::Headers> headers = pe::read_headers(fake.memory, fake.base)) {
      const Address found = pe::find_export(fake.memory, *headers, "b");
      REQUIRE((found == 0 || found - fake.base < headers->image_size));
    }
    const pe::FunctionTable table = fake.table();
    for (Address address = fake.base + kCode; address < fake.base + kCode + 0x80; address += 1 + random() % 16) {
      const std::optional<UnwindRow> row = table.row_of_stop(address);
      rows += row ? 1 : 0;
      REQUIRE((!row || (table.covers(address) && row->cfa_register < x86_64::kProgramCounter)));
    }
  }
  CHECK(rows > 1000);
}

}  // namespace pystack::test
