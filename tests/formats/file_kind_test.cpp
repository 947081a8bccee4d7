#include <random>

#include "base/text.h"
#include "fixtures/profiles.h"
#include "fixtures/reading.h"

namespace pystack::test {
namespace {

using namespace std::string_literals;

std::string utf16(std::u16string_view text, bool is_big_endian) {
  std::string bytes;
  for (const char16_t unit : u"\uFEFF" + std::u16string(text)) {
    for (const int shift : {is_big_endian ? 8 : 0, is_big_endian ? 0 : 8}) bytes += static_cast<char>(unit >> shift);
  }
  return bytes;
}

TEST_CASE("UTF-16 is read in both byte orders") {
  for (const bool is_big_endian : {false, true}) {
    CHECK(collapsed(profile_in(utf16(u"\u4E00;caf\u00E9;\U0001F40D 3\r\n", is_big_endian))) ==
          "\xE4\xB8\x80;caf\xC3\xA9;\xF0\x9F\x90\x8D 3\n");
    CHECK(profile_in(utf16(u"", is_big_endian)).total().samples == 0);
    CHECK_THAT(refusal_of(utf16(u"a 1\n", is_big_endian) + 'x'), contains("UTF-16 text is cut short"));
    CHECK_THAT(refusal_of(utf16(u"a\xD800 1\n", is_big_endian)), contains("lone surrogate"));
    CHECK_THAT(refusal_of(utf16(u"\x1F\x8B\x08", is_big_endian)), contains("PowerShell"));
    CHECK_THAT(refusal_of(utf16(u"a;b 1\n", is_big_endian).substr(2)), contains("without a byte order mark"));
  }
}

TEST_CASE("any UTF-16 text is read as its UTF-8 is") {
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    std::u16string wide = u"main;f";
    std::string narrow = "main;f";
    for (auto count = round == 0 ? 50'000 : random() % 20; count > 0; --count) {
      const auto point = static_cast<char32_t>(0xA0 + random() % (random() % 2 == 0 ? 0xD000 : 0x100000));
      if (is_surrogate(point)) continue;
      append_code_point(narrow, point);
      if (point > 0xFFFF) wide += static_cast<char16_t>(0xD7C0 + (point >> 10));
      wide += static_cast<char16_t>(point > 0xFFFF ? 0xDC00 + (point & 0x3FF) : point);
    }
    const bool is_same =
        collapsed(profile_in(utf16(wide + u" 1", round % 2 == 0))) == collapsed(profile_in(narrow + " 1"));
    CHECK(is_same);
  }
}

TEST_CASE("a file that is no profile is called what it is") {
  for (const auto& [bytes, words] : std::vector<std::pair<std::string, std::string>>{
           {"\x28\xB5\x2F\xFD\x24stack;and;more;text;than;is;looked;at 1", "zstd"},
           {"\x04\x22\x4D\x18\x64\x40", "LZ4"},
           {"PERFILE2\x68\0\0\0"s, "perf"},
           {"MOJ\3\1austin", "MOJO"},
           {"\177ELF\2\1\1", "a program or a core"},
           {"\xFF\xFE\0\0a\0\0\0"s, "UTF-32"},
           {"\xCA\xFE\xBA\xBE\0\0"s, "of no kind that we know"},
           {"version: 1\nevents: Ir\nfl=a.c\nfn=main\n16 20\n", "Callgrind"},
           {"goroutine profile: total 8\n7 @ 0x437936 0x45f0d5\n", "Go as text"},
           {R"({"traceEvents": []})", "a trace in Chrome's format"},
           {R"([{"ph": "X"}])", "JSON, but without"},
           {"```json\n{\"profiles\": []}\n```\n", "JSON is not valid: parse error at line 1"},
           {"<svg></svg>", "SVG"}}) {
    CHECK_THAT(refusal_of(bytes), contains(words));
  }
}

TEST_CASE("a stray NUL does not make text binary") {
  CHECK(collapsed(profile_in("Profile\0\nmain;f 3\n"s)) == "main;f 3\n");
}

TEST_CASE("a function may be named as another kind of file begins") {
  for (const char* name : {"MOJO", "PERFILE2", "memray", "[{]", "{}", "<html>", "BZh"}) {
    CHECK(profile_in(name + ";f 3\n"s).total().samples == 3);
  }
}

}  // namespace
}  // namespace pystack::test
