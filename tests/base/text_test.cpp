#include "base/text.h"

#include <random>

#include "catch.h"

namespace pystack {

TEST_CASE("printable text keeps letters and escapes what could act") {
  CHECK(printable("größe 𠮷") == "größe 𠮷");
  CHECK(printable("a\x1b[2J\nb\x7f") == R"(a\x1b[2J\x0ab\x7f)");
  CHECK(printable("\xc2\x9b") == R"(\x9b)");
  CHECK(printable("\xed\xb3\xbf") == R"(\udcff)");
  CHECK(printable("\xff\xc3") == R"(\udcff\udcc3)");
  CHECK(printable("a;b", ";") == R"(a\x3bb)");
}

TEST_CASE("every code point survives the round trip") {
  for (char32_t code_point = 0; code_point <= 0x10FFFF; code_point += 61) {
    std::string text;
    append_code_point(text, code_point);
    std::string_view rest = text;
    if (take_code_point(rest) != code_point || !rest.empty()) FAIL("at " << static_cast<unsigned>(code_point));
  }
  CHECK(with_commas(1234567) == "1,234,567");
}

TEST_CASE("random bytes become text that needs no more escapes") {
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    std::string bytes(random() % 12, ' ');
    for (char& byte : bytes) byte = static_cast<char>(random());
    const std::string text = printable(bytes);
    REQUIRE(printable(text) == text);
  }
}

TEST_CASE("an abridged list names the first items and counts the others") {
  const auto letter = [](std::size_t index) { return std::string(1, std::string_view("abc").at(index)); };
  CHECK(abridged_list(0, 3, letter).empty());
  CHECK(abridged_list(1, 3, letter) == "a");
  CHECK(abridged_list(3, 3, letter) == "a, b, c");
  CHECK(abridged_list(4, 3, letter) == "a, b, c and 1 more");
  CHECK(abridged_list(9998, 3, letter) == "a, b, c and 9,995 more");
}

}  // namespace pystack
