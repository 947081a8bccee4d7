#include "formats/otlp/trace_link.h"

#include <fmt/format.h>

#include <random>

#include "catch.h"

namespace pystack::test {
namespace {

// The trace id in hexadecimal. Empty if there is no link.
std::string linked(const std::string& value) {
  TagTable tags;
  std::string hex;
  for (const char byte : trace_link(tags, tags.with(kNoTags, "trace_id", value)).value_or(TraceLink()).trace)
    hex += fmt::format("{:02x}", static_cast<unsigned char>(byte));
  return hex;
}

}  // namespace

TEST_CASE("each way to write a trace id gives the same bytes") {
  std::mt19937_64 random(1);
  for (int round = 0; round < 100; ++round) {
    const std::uint64_t low = random();
    const std::string hex = fmt::format("{:016x}{:016x}", random(), low);
    CHECK(linked(hex) == hex);
    CHECK(linked("0x" + hex) == hex);
    CHECK(linked(fmt::format("00-{}-00f067aa0ba902b7-01", hex)) == hex);
    CHECK(linked(std::to_string(low)) == fmt::format("{:032x}", low));
  }
  CHECK(linked("340282366920938463463374607431768211455") == std::string(32, 'f'));
}

TEST_CASE("what is no trace id gives no link") {
  for (const char* text : {"", "0", "0x", "-1", "<not read>", "4bf92f35", "340282366920938463463374607431768211456"})
    CHECK(linked(text).empty());
}

}  // namespace pystack::test
