#include "record/schedule.h"

#include <array>

#include "catch.h"

namespace pystack {

using namespace std::chrono_literals;

TEST_CASE("each period has one tick, anywhere in it alike") {
  const Instant start(5s);
  Schedule schedule(start, 1000, 1);
  std::array<int, 10> by_tenth{};
  for (int period = 0; period < 10000; ++period) {
    const Duration offset = schedule.due() - start;
    REQUIRE(offset / 1ms == period);
    ++by_tenth.at(static_cast<std::size_t>(offset % 1ms / 100us));
    REQUIRE(schedule.advance(schedule.due()) == 0);
  }
  for (const int count : by_tenth) CHECK(count == Approx(1000).margin(120));
}

TEST_CASE("periods that have passed are counted and skipped") {
  const Instant start(5s);
  Schedule schedule(start, 100, 1);
  CHECK(schedule.advance(start + 2005ms) == 199);
  CHECK((schedule.due() - start) / 10ms == 200);
  CHECK(schedule.left_before(start + 3s) == 100);
}

TEST_CASE("rates beyond reason do not overflow") {
  const Instant start(5s);
  CHECK(Schedule(start, 1e300, 1).advance(start + 1s) == 999'999'999);
  CHECK(Schedule(start, 1e-300, 1).due() > start + 24h);
}

}  // namespace pystack
