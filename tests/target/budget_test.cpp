#include "target/budget.h"

#include "catch.h"

namespace pystack {
namespace {

using namespace std::chrono_literals;

struct HandClock final : Clock {
  [[nodiscard]] Instant now() const override { return time; }
  bool sleep_until(Instant /*instant*/) override { return true; }

  Instant time{1s};
};

TEST_CASE("a chore becomes rare only when it is slow twice in a row") {
  HandClock clock;
  Budget budget(10, 5ms);
  const auto wait_before = [&](Duration cost) {
    const Instant start = clock.time;
    for (bool has_run = false;; clock.time += 1ms) {
      budget.run_if_due(clock, clock.time, [&] { has_run = true, clock.time += cost; });
      if (has_run) return clock.time - cost - start;
    }
  };
  CHECK(wait_before(50ms) == 0ms);
  CHECK(wait_before(50ms) == 0ms);
  CHECK(wait_before(0ms) == 450ms);
  CHECK(wait_before(0ms) == 5ms);
}

TEST_CASE("a credit allows a burst of runs, each of which is charged in full") {
  HandClock clock;
  Budget budget(20, 0ms, 250ms, 50ms);
  int runs = 0;
  for (int tries = 0; tries < 10; ++tries) budget.run_if_due(clock, clock.time, [&] { ++runs, clock.time += 1ms; });
  CHECK(runs == 3);
  CHECK_FALSE(budget.is_due(Instant(1009ms)));
  CHECK(budget.is_due(Instant(1010ms)));
}

TEST_CASE("one run delays the next by no more than the longest gap") {
  HandClock clock;
  Budget budget(20, 0ms, 250ms, 50ms);
  budget.run(clock, [&] { clock.time += 100ms; });
  CHECK_FALSE(budget.is_due(Instant(1199ms)));
  CHECK(budget.is_due(Instant(1200ms)));
}

TEST_CASE("a caller can ask for a longer gap, which does not delay the first run") {
  HandClock clock;
  Budget budget(10, 5ms);
  CHECK(budget.is_due(clock.time, 1h));
  budget.run(clock, [] {});
  CHECK_FALSE(budget.is_due(clock.time + 4ms, 1ms));
  CHECK_FALSE(budget.is_due(clock.time + 99ms, 100ms));
  CHECK(budget.is_due(clock.time + 100ms, 100ms));
}

}  // namespace
}  // namespace pystack
