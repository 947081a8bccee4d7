#include "cli/duration.h"

#include <random>

#include "catch.h"

namespace pystack::cli {

using namespace std::chrono_literals;

TEST_CASE("durations") {
  CHECK(parse_duration("10") == 10s);
  CHECK(parse_duration("2.5s") == 2500ms);
  CHECK(parse_duration("500ms") == 500ms);
  CHECK(parse_duration("5m") == 5min);
  CHECK(parse_duration("1h") == 1h);
  CHECK(parse_duration("1e-12") == 1ns);
  for (const char* text : {"", "s", "0", "-1", "5 m", "5x", "nan", "inf", "1e30", "1e999", "1,5"}) {
    CHECK_FALSE(parse_duration(text));
  }
}

TEST_CASE("random text is no duration, or one within the limits") {
  std::mt19937 random(1);
  const std::string_view letters = "0123456789.e-smh";
  for (int round = 0; round < 5000; ++round) {
    std::string text(random() % 7, ' ');
    for (char& letter : text) letter = letters[random() % letters.size()];
    const Duration duration = parse_duration(text).value_or(1s);
    REQUIRE((duration > 0s && duration <= 11 * 365 * 24h));
  }
}

}  // namespace pystack::cli
