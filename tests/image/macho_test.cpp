// tests/ports/macos has real files.
#include <random>

#include "catch.h"
#include "fixtures/fake_macho.h"
#include "image/macho/frame_record.h"
#include "image/macho/macho_image.h"
#include "image/macho/tables.h"

namespace pystack::test {
namespace {

struct Loaded {
  FakeTarget target;
  Address start = FakeMacho(target, FakeMacho::kArm, true).start;
  PageCache memory{target};

  Result<std::unique_ptr<Image>> open() { return macho::open_image(memory, {start, start + kPage, "fake", true}); }
};

}  // namespace

TEST_CASE("a Mach-O image gives its exports, sections and symbols where it was loaded") {
  Loaded loaded;
  const std::unique_ptr<Image> image = loaded.open().value();
  CHECK(image->find_exported("run") == loaded.start + FakeMacho::kFirstFunction);
  CHECK(image->find_exported("_PyRuntime") == loaded.start + FakeMacho::kRuntime);
  for (const char* missing : {"", "ru", "runs", "PyRuntime", "helper"}) CHECK(image->find_exported(missing) == 0);
  CHECK(image->find_in_file("PyRuntime", "none") == loaded.start + FakeMacho::kRuntime);
  CHECK(image->find_in_file("none", "helper") == loaded.start + FakeMacho::kSecondFunction);
  CHECK(image->find_in_file("__text", "stab") == 0);
  CHECK(image->writable_data() == std::pair<Address, std::size_t>(loaded.start + kPage, kPage));

  const macho::Headers headers = macho::read_headers(loaded.memory, loaded.start).value();
  CHECK(macho::read_function_starts(loaded.memory, headers) ==
        std::vector{loaded.start + FakeMacho::kFirstFunction, loaded.start + FakeMacho::kSecondFunction});
  const macho::Symbols symbols(loaded.memory, headers);
  CHECK(symbols.name_at(loaded.start + FakeMacho::kSecondFunction) == "helper");
  CHECK(symbols.name_at(loaded.start + FakeMacho::kSecondFunction + 4).empty());
}

TEST_CASE("a 32-bit Mach-O is refused, and a universal file that is merely mapped is no image") {
  Loaded loaded;
  const auto [magic, kind] = GENERATE(table<std::uint32_t, ErrorKind>(
      {{0xFEEDFACE, ErrorKind::Unsupported}, {0xBEBAFECA, ErrorKind::File}, {0x464C457F, ErrorKind::File}}));
  loaded.target.put(loaded.start, magic);
  const auto image = loaded.open();
  REQUIRE_FALSE(image);
  CHECK(image.error().kind == kind);
}

TEST_CASE("a damaged Mach-O image is read in bounded work, and its functions stay in its code") {
  std::mt19937 random(7);
  int accepted = 0;
  constexpr int kRounds = 1500;
  for (int round = 0; round < kRounds; ++round) {
    Loaded loaded;
    std::vector<std::byte>& bytes = loaded.target.blocks()[loaded.start];
    for (Address at = FakeMacho::kFirstFunction; at < FakeMacho::kFirstFunction + 0x100; ++at) {
      bytes[at] = static_cast<std::byte>(random());
    }
    for (int count = 0; count < 4; ++count) {
      const std::size_t at = random() % 2 == 0 ? random() % 540 : 2 * kPage + random() % 0xE0;
      bytes[at] = static_cast<std::byte>(random() % 3 == 0 ? 0xFF : random());
    }
    const Result<macho::Headers> headers = macho::read_headers(loaded.memory, loaded.start);
    if (!headers) continue;
    ++accepted;
    macho::find_exported(loaded.memory, *headers, "_PyRuntime");
    const macho::Symbols symbols(loaded.memory, *headers);
    const std::vector<Address> starts = macho::read_function_starts(loaded.memory, *headers);
    REQUIRE(std::is_sorted(starts.begin(), starts.end()));
    for (const Address start : starts) {
      REQUIRE(headers->text.holds(start));
      REQUIRE(symbols.name_at(start).size() <= 3 * kPage);
    }
    const macho::Range function{loaded.start + FakeMacho::kFirstFunction, 0x100};
    macho::record_at(loaded.memory, round % 2 == 0 ? macho::Cpu::Arm : macho::Cpu::X86, function, function.start + 8);
    REQUIRE(loaded.target.reads < 20'000);
  }
  CHECK(accepted > kRounds / 2);
  CHECK(accepted < kRounds);
}

TEST_CASE("Mach-O's C++ and Rust names lose their parameters and hashes") {
  CHECK(macho::demangle("_ZN5outer5innerEPKci") == "outer::inner");
  CHECK(macho::demangle("_ZNK3BoxclEv") == "Box::operator()");
  CHECK(macho::demangle("_Z3maxIiET_S0_S0_") == "max<int>");
  CHECK(macho::demangle("_ZN4core3fmt5write17h0123456789abcdefE") == "core::fmt::write");
  CHECK_FALSE(macho::demangle("plain"));
  CHECK_FALSE(macho::demangle("_Z"));
}

}  // namespace pystack::test
