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

}  // namespace
}  // namespace pystack
