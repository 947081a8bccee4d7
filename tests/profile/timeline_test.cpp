#include "profile/timeline.h"

#include <random>

#include "catch.h"
#include "fixtures/random_profile.h"

namespace pystack::test {
namespace {

using namespace std::chrono_literals;

TEST_CASE("a timeline that was not started keeps nothing") {
  Profile profile;
  profile.timeline.begin_tick(1ms);
  profile.add(kAnyThread, 1, 5);
  CHECK(profile.sample_count() == 5);
  CHECK(profile.timeline.empty());
}

TEST_CASE("a stack that stays is one span, across late and missed ticks") {
  Timeline timeline;
  timeline.start(1000);
  for (const auto time : {300us, 1900us, 3010us, 3500us, 9200us, 10'100us}) {
    timeline.begin_tick(time);
    timeline.add(1, 7, 1);
  }
  timeline.begin_tick(11'500us);
  REQUIRE(timeline.spans().size() == 1);
  CHECK(timeline.spans()[0].count == 6);
  CHECK(timeline.spans()[0].length == 6);
  CHECK(timeline.slots()[2].start == 2ms);
  CHECK(timeline.slots()[3].end == timeline.slots()[4].start);
}

TEST_CASE("nothing is claimed for a long time without ticks") {
  Timeline timeline;
  timeline.start(1000);
  for (const auto time : {0ms, 5000ms}) {
    timeline.begin_tick(time);
    timeline.add(1, 7, 1);
  }
  REQUIRE(timeline.spans().size() == 2);
  CHECK(timeline.slots()[timeline.spans()[0].first].end == 1ms);
  CHECK(timeline.slots()[timeline.spans()[1].first].start == 5000ms);
}

TEST_CASE("a long run stays within its capacity, and keeps every sample") {
  for (unsigned seed = 0; seed < 10; ++seed) {
    const Profile profile = random_profile(seed, 3000, 64);
    CHECK(profile.timeline.slots().size() <= 64 + 2);
    CHECK(profile.timeline.spans().size() <= 64 + 3 * counts_of(profile).size());
    CHECK(timed_counts_of(profile) == counts_of(profile));
    CHECK(profile.timeline.ticks_before().back() == 3000);
  }
}

TEST_CASE("coarsening keeps each sample in the slot of its time") {
  std::mt19937 random(1);
  Timeline timeline;
  timeline.start(1000, 40);
  std::vector<StackId> truth;
  for (StackId stack = 1; truth.size() < 5000; stack = random() % 40 == 0 ? 1 + stack % 3 : stack) {
    timeline.begin_tick(static_cast<int>(truth.size()) * 1ms + 400us);
    timeline.add(1, truth.emplace_back(stack), 1);
  }
  const auto& slots = timeline.slots();
  REQUIRE(slots.size() > 8);
  const std::vector<std::uint64_t> before = timeline.ticks_before();
  std::map<std::pair<std::size_t, StackId>, std::uint64_t> kept;
  for (const Timeline::Span& span : timeline.spans()) {
    for (std::size_t slot = span.first; slot < span.first + span.length; ++slot) {
      kept[{slot, span.stack}] +=
          span.count * slots[slot].ticks / (before[span.first + span.length] - before[span.first]);
    }
  }
  decltype(kept) expected;
  for (std::size_t tick = 0, slot = 0; tick < truth.size(); ++tick) {
    while (slots.at(slot).end <= static_cast<int>(tick) * 1ms) ++slot;
    ++expected[{slot, truth[tick]}];
  }
  CHECK(kept == expected);
}

}  // namespace
}  // namespace pystack::test
