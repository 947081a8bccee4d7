#include "base/json_writer.h"

#include <cmath>
#include <limits>
#include <sstream>
#include <vector>

#include "catch.h"

namespace pystack {
namespace {

template <class Value>
std::string json_of(const Value& value) {
  std::ostringstream out;
  JsonWriter json(out);
  json.begin_array();
  json.value(value);
  json.end_array();
  return out.str().substr(1, out.str().size() - 3);
}

}  // namespace

TEST_CASE("JSON strings are ASCII, and keep lone surrogates") {
  CHECK(json_of("é\"\n🐍\xed\xb3\xbf!") == R"("\u00E9\"\n\uD83D\uDC0D\uDCFF!")");
  CHECK(json_of(std::string_view("a\0\\\x7f", 4)) == R"("a\u0000\\\u007F")");
  CHECK(json_of("\xff, cut \xe2\x82") == R"("\uDCFF, cut \uDCE2\uDC82")");
  CHECK(json_of("") == R"("")");
  const std::string long_text(200'000, 'x');
  CHECK(json_of(long_text + "é") == '"' + long_text + R"(\u00E9")");
}

TEST_CASE("JSON numbers are exact, or null where JSON has none") {
  CHECK(json_of(0.1 + 0.2) == "0.30000000000000004");
  CHECK(json_of(10.0) == "10");
  CHECK(json_of(-std::numeric_limits<double>::min()) == "-2.2250738585072014e-308");
  CHECK(json_of(std::numeric_limits<std::int64_t>::min()) == "-9223372036854775808");
  CHECK(json_of(std::numeric_limits<std::uint64_t>::max()) == "18446744073709551615");
  CHECK(json_of(HUGE_VAL) == "null");
  CHECK(json_of(std::nan("")) == "null");
  CHECK(json_of(std::optional<int>()) == "null");
  CHECK(json_of(std::optional<int>(-3)) == "-3");
}

TEST_CASE("JSON members that were written ahead fit anywhere in an object") {
  JsonWriter scratch;
  scratch.member("a", true);
  scratch.key("b").array(std::vector{1, 2});
  const JsonMembers two = scratch.take_members();
  const JsonMembers none = scratch.take_members();
  scratch.member("c", "d");
  const JsonMembers one = scratch.take_members();

  std::ostringstream out;
  JsonWriter json(out);
  json.begin_array();
  json.begin_object();
  json.members(none);
  json.members(two);
  json.member("x", nullptr);
  json.members(one);
  json.end_object();
  json.begin_object_on_new_line();
  json.members(one);
  json.members(none);
  json.end_object();
  json.end_array();
  CHECK(out.str() == "[{\"a\":true,\"b\":[1,2],\"x\":null,\"c\":\"d\"},\n{\"c\":\"d\"}]\n");
}

TEST_CASE("a long JSON document is written out before it ends") {
  std::ostringstream out;
  JsonWriter json(out);
  std::string expected = "[";
  json.begin_array();
  for (int count = 0; count < 100'000; ++count) {
    json.empty_array();
    expected += "[],";
  }
  CHECK(out.str().size() > expected.size() / 2);
  json.end_array();
  expected.back() = ']';
  CHECK(out.str() == expected + '\n');
}

}  // namespace pystack
