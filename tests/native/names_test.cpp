#include <fmt/format.h>

#include "catch.h"
#include "fixtures/fake_target.h"
#include "image/elf/elf_file.h"
#include "native/elf/jit_files.h"
#include "native/elf/jit_registries.h"
#include "native/fixtures.h"

namespace pystack::native {
namespace {

using test::append;
using test::Bytes;
using test::pack;

Bytes bytes_of(std::string_view text) {
  const std::span<const std::byte> bytes = std::as_bytes(std::span(text));
  return {bytes.begin(), bytes.end()};
}

std::string name_at(const JitIndex& functions, Address address) {
  const JitPointer function = functions.find(address);
  return function ? function->name : "nothing";
}

// A file that grows under its reader.
template <class Reader>
class Growing {
 public:
  Growing() { reader_.reopen(File(file_)); }

  const JitIndex& add(std::span<const std::byte> bytes) {
    std::fseek(file_, 0, SEEK_END);
    std::fwrite(bytes.data(), 1, bytes.size(), file_);
    reader_.read_more();
    return reader_.functions();
  }

 private:
  std::FILE* file_ = std::tmpfile();
  Reader reader_;
};

Bytes record(std::uint32_t kind, const Bytes& body) {
  Bytes bytes = pack(kind, static_cast<std::uint32_t>(16 + body.size()), std::uint64_t{0});
  append(bytes, body);
  return bytes;
}

// "first" at 0x1000 with a table, which then moves to 0x3000; and "second" at 0x2000.
Bytes sample_dump() {
  Bytes dump = pack(0x4A695444U, 1U, 40U, 62U, 0UL, 0UL, 0UL);
  // The table lies 16 bytes after the code, and its pointer to that 32 bytes further.
  const Bytes table = test::eh_frame(0 - Address{48}, 12, "0e40", "1c");
  Bytes unwinding = pack(table.size() + 4, 4UL, 0UL);
  append(unwinding, table);
  append(unwinding, pack(0U));
  append(dump, record(4, unwinding));
  for (const auto& [start, name] : {std::pair(0x1000UL, "first"), std::pair(0x2000UL, "second")}) {
    Bytes load = pack(0UL, start, start, 12UL, 0UL);
    append(load, bytes_of(name));
    append(load, Bytes(13));
    append(dump, record(0, load));
  }
  append(dump, record(1, pack(0UL, 0x3000UL, 0x1000UL, 0x3000UL, 12UL, 0UL)));
  return dump;
}

// As a JIT would give it to GDB: one function, in an object whose sections have their addresses.
Bytes sample_image(Address code, const std::string& name) {
  const std::string strings = fmt::format("{0}.text{0}.symtab{0}.eh_frame{0}{1}{0}", '\0', name);
  const Bytes table = test::eh_frame(code, 32, "0e40");
  Elf64_Ehdr header{{ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                    ET_REL,
                    EM_X86_64,
                    EV_CURRENT,
                    0,
                    0,
                    64,
                    0,
                    64,
                    0,
                    0,
                    64,
                    5,
                    4};
  const std::size_t symbols = std::size_t{6} * 64;
  Bytes image = pack(header, Elf64_Shdr{}, Elf64_Shdr{1, SHT_NOBITS, SHF_EXECINSTR, code, 0, 32, 0, 0, 1, 0},
                     Elf64_Shdr{7, SHT_SYMTAB, 0, 0, symbols, 48, 4, 1, 8, 24},
                     Elf64_Shdr{15, SHT_PROGBITS, 0, 0, symbols + 48, table.size(), 0, 0, 1, 0},
                     Elf64_Shdr{0, SHT_STRTAB, 0, 0, symbols + 48 + table.size(), strings.size(), 0, 0, 1, 0},
                     Elf64_Sym{}, Elf64_Sym{25, STT_FUNC, 0, 1, 0, 32});
  append(image, table);
  append(image, bytes_of(strings));
  return image;
}

TEST_CASE("symbols become the names that were written") {
  CHECK(readable_name("list_sort_impl.lto_priv.0.cold") == "list_sort_impl");
  CHECK(readable_name("clock_nanosleep@@GLIBC_2.17") == "clock_nanosleep");
  CHECK(readable_name("work._omp_fn.0") == "work._omp_fn.0");
  CHECK(readable_name("_ZN5shape4areaIiEEdT_.isra.0") == "shape::area<int>");
  CHECK(readable_name("_ZN8__main__5stepsB2v1B4c8tJEx") == "__main__::steps");
  CHECK(readable_name("_ZN4core3ptr23drop_in_place$LT$u8$GT$17h0123456789abcdefE") == "core::ptr::drop_in_place<u8>");
  CHECK(readable_name("_RNvNtCs1234_7mycrate3foo3bar") == "mycrate::foo::bar");
  CHECK(readable_name("_Znot") == "_Znot");
  CHECK(readable_name("_RC1aINvC1a1bFGzzzzzzzzzz_EuE") == "_RC1aINvC1a1bFGzzzzzzzzzz_EuE");
  CHECK(readable_name("_RNvCs4DGx1234abc_7mycrate4spin") == "mycrate::spin");
  CHECK(readable_name("_RNvCs1234_7mycrate9PDFGlyphs") == "mycrate::PDFGlyphs");
  CHECK(readable_name("_RINvC1a1bFG_RL0_hEuE") == "a::b::<for<'a> fn(&'a u8)>");

  // Each argument repeats the one before it twice.
  std::string bomb = "_Z1fI1pIiiE";
  for (const char digit : std::string_view("123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"))
    bomb += fmt::format("S0_IS{0}_S{0}_E", digit);
  const std::string name = readable_name(bomb + "Evv");
  CHECK(name.starts_with("f<p<int, int>"));
  CHECK(name.size() == kMaxNameSize + std::string("…").size());
}

TEST_CASE("an address gets the symbol that holds it, and never the nearest") {
  SymbolTable table;
  table.add(0x100, 0x10, "__libc_pause", false);
  table.add(0x100, 0x10, "pause", true);
  table.add(0x104, 0, "label", false);
  table.add(0x200, 0, "without_size", true);
  CHECK(table.find(0x10F)->name == "pause");
  CHECK_FALSE(table.find(0x110));
  CHECK_FALSE(table.find(0x208));
  CHECK(table.find(0x208, 0x200)->name == "without_size");
}

TEST_CASE("a perf map is read as it grows, and later lines replace earlier ones") {
  Growing<PerfMap> map;
  CHECK(name_at(map.add(bytes_of("1000 10 old name\nnonsense\n0x2000 0x8 hal")), 0x100F) == "old name");
  CHECK(name_at(map.add(bytes_of("f")), 0x2000) == "nothing");
  const JitIndex& functions = map.add(bytes_of("\n1008 10 new\nffffffffffffffff 10 wraps\n"));
  CHECK(name_at(functions, 0x2007) == "half");
  CHECK(name_at(functions, 0x2008) == "nothing");
  CHECK(name_at(functions, 0x1008) == "new");
  CHECK(name_at(functions, 0x1000) == "nothing");
}

TEST_CASE("a jitdump gives names, tables and moves, in whatever pieces it comes") {
  const Bytes dump = sample_dump();
  for (const std::size_t piece : {1UL, 7UL, 100UL, dump.size()}) {
    Growing<JitDump> file;
    const JitIndex* functions = nullptr;
    for (std::size_t at = 0; at < dump.size(); at += piece) {
      functions = &file.add(std::span(dump).subspan(at, std::min(piece, dump.size() - at)));
    }
    CHECK(name_at(*functions, 0x1000) == "nothing");
    REQUIRE(name_at(*functions, 0x200B) == "second");
    CHECK_FALSE(functions->find(0x2000)->table);
    REQUIRE(name_at(*functions, 0x3000) == "first");
    CHECK(functions->find(0x3000)->table->row_at(0x3004).value().cfa_offset == 0x40);
  }
}

TEST_CASE("damaged JIT files name only addresses inside a function") {
  std::mt19937 random(5);
  int found = 0;
  const auto check = [&](const JitIndex& functions) {
    const JitPointer function = functions.find(0x2004);
    found += function ? 1 : 0;
    REQUIRE((!function || (function->start <= 0x2004 && function->end > 0x2004)));
  };
  for (int round = 0; round < 500; ++round) {
    check(Growing<JitDump>().add(test::damaged(sample_dump(), random)));
    check(Growing<PerfMap>().add(test::damaged(bytes_of("1000 10 first\n2000 c second\n3000 8 _Z1fv\n"), random)));
  }
  CHECK(found > 300);
}

TEST_CASE("GDB's list is followed, and an image that is made anew at its address is noticed") {
  test::FakeTarget target;
  PageCache memory(target);
  GdbRegistry registry(memory);
  const Address descriptor = target.allocate(kPage);
  const Address entry = descriptor + 64;
  const Address place = target.allocate(kPage);
  const auto announce = [&](const Bytes& image) {
    target.write(descriptor, pack(1U, 1U, entry, entry));
    target.write(entry, pack(entry, 0UL, place, image.size()));  // The list is a circle.
    target.write(place, image);
    memory.forget();
    return registry.read({&descriptor, 1});
  };
  CHECK(announce(sample_image(0x1000, "_ZN3jit3oldEv")));
  const JitPointer old = registry.functions().find(0x101F);
  REQUIRE(old);
  CHECK(old->name == "jit::old");
  CHECK(old->table->row_at(0x1004).value().cfa_offset == 0x40);
  CHECK_FALSE(announce(sample_image(0x1000, "_ZN3jit3oldEv")));

  announce(sample_image(0x1000, "_ZN3jit3newEv"));
  FingerprintCheck check;
  check.add(old->fingerprint);
  CHECK_FALSE(check.verify(target));
  registry.invalidate(*old);
  CHECK(registry.read({&descriptor, 1}));
  CHECK(name_at(registry.functions(), 0x1000) == "jit::new");

  CHECK(announce(sample_image(0x2000, "_ZN3jit3newEv")));
  CHECK(name_at(registry.functions(), 0x1000) == "nothing");

  std::mt19937 random(5);
  for (int round = 0; round < 2000; ++round) {
    announce(test::damaged(sample_image(0x1000 + (round % 2 == 0 ? 0UL : 0x100UL), "f"), random));
    const JitPointer function = registry.functions().find(0x1004);
    REQUIRE((!function || function->name.size() < kPage));
    if (function) static_cast<void>(function->table->row_at(0x1004));
  }
}

TEST_CASE("a registry stops loading at its limit") {
  struct Huge final : JitRegistry {
    using JitRegistry::JitRegistry;
    int loads = 0;

    void list(Address /*root*/, std::vector<Place>& places) override {
      for (Address address = 1; address < 100; ++address) places.push_back({address, 0});
    }
    Item load(Place /*place*/) override {
      ++loads;
      return {{}, {}, kMaxSize / 4 + 1};
    }
  };
  test::FakeTarget target;
  PageCache memory(target);
  Huge registry(memory);
  const Address root = 0;
  CHECK(registry.read({&root, 1}));
  CHECK(registry.loads == 4);
}

TEST_CASE("libgcc's lists and its tree are found among other variables") {
  test::FakeTarget target;
  PageCache memory(target);
  FrameRegistry registry(memory);
  const auto holding = [&](const Bytes& bytes) {
    const Address address = target.allocate(kPage);
    target.write(address, bytes);
    return address;
  };
  const auto table = [&](Address code) { return holding(test::eh_frame(code, 16, "0e40")); };
  const Address sorted = holding(pack(0x1000UL, 0UL, 0UL, holding(pack(table(0x1000))), 1UL, 0UL));
  const Address unsorted = holding(pack(~0UL, 0UL, 0UL, table(0x2000), 0x7F8UL, sorted));
  const Address leaf =
      holding(pack(0UL, 1U, 1U, 0x3000UL, 16UL, holding(pack(0UL, 0UL, 0UL, table(0x3000), 0UL, 0UL))));
  const Address inner = holding(pack(0UL, 1U, 0U, ~0UL, leaf));
  const Address circle = holding(pack(0UL, 2U, 0U));
  target.write(circle + 16, pack(0UL, circle, 0UL, circle));
  const Address data = holding(pack(7UL, unsorted, circle, inner, table(0x4000)));
  const std::vector<Address> roots{data, data + 8, data + 16, data + 24, data + 32};

  CHECK(registry.read(roots));
  for (const Address code : {0x1000UL, 0x2000UL, 0x3000UL}) CHECK(registry.functions().find(code + 15));
  CHECK_FALSE(registry.functions().find(0x4000));
  target.put(data + 8, sorted);
  memory.forget();
  CHECK(registry.read(roots));
  CHECK_FALSE(registry.functions().find(0x2000));
}

}  // namespace
}  // namespace pystack::native
