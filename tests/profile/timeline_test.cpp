#include "profile/timeline.h"

#include <random>

#include "catch.h"
#include "fixtures/profiles.h"
#include "fixtures/random_profile.h"

namespace pystack::test {
namespace {

using namespace std::chrono_literals;

TEST_CASE("a timeline that was not started keeps nothing") {
  Profile profile;
  profile.timeline.begin_tick(0ms, 1ms);
  add_samples(profile, {kNoTags, 1}, 5);
  CHECK(profile.total().samples == 5);
  CHECK(profile.timeline.empty());
}

void add_tick(Timeline& timeline, Timeline::Time from, Timeline::Time until, StackId stack = 7, double share = 1) {
  timeline.begin_tick(from, until);
  timeline.add({1, stack}, {1, share * static_cast<Weight>((until - from).count())});
}

TEST_CASE("a stack that stays is one span, across late ticks") {
  Timeline timeline;
  timeline.start(1000);
  for (const auto& [from, until] : {std::pair(0ms, 1ms), {1ms, 2ms}, {2ms, 9ms}, {9ms, 10ms}})
    add_tick(timeline, from, until);
  timeline.begin_tick(10ms, 11ms);
  REQUIRE(timeline.spans().size() == 1);
  CHECK(timeline.spans()[0].tally == Tally{4, 10e6});
  CHECK(timeline.spans()[0].length == 4);
  CHECK(timeline.slots()[2].covered == 7ms);
}

TEST_CASE("a stack whose share of a CPU changes begins another span") {
  Timeline timeline;
  timeline.start(1000);
  for (int tick = 0; tick < 10; ++tick) add_tick(timeline, tick * 1ms, (tick + 1) * 1ms, 7, tick < 6 ? 1 : 0.25);
  timeline.begin_tick(10ms, 11ms);
  REQUIRE(timeline.spans().size() == 2);
  CHECK(timeline.spans()[0].tally == Tally{6, 6e6});
  CHECK(timeline.spans()[1].tally == Tally{4, 1e6});
}

TEST_CASE("nothing is claimed for a hole, also after its slot is joined to another") {
  Timeline timeline;
  timeline.start(1000);
  add_tick(timeline, 0ms, 1ms);
  timeline.add_hole(1ms, 5000ms);
  add_tick(timeline, 5000ms, 5001ms);
  REQUIRE(timeline.spans().size() == 2);
  CHECK(timeline.slots()[timeline.spans()[0].first].end == 1ms);
  CHECK(timeline.slots()[timeline.spans()[1].first].start == 5000ms);
  timeline.coarsen_to(1);
  CHECK(timeline.slots()[0].end == 5001ms);
  CHECK(timeline.slots()[0].covered == 2ms);
}

TEST_CASE("a long run stays within its capacity, and keeps every sample") {
  for (unsigned seed = 0; seed < 10; ++seed) {
    const Profile profile = random_profile(seed, 3000, 64);
    CHECK(profile.timeline.slots().size() <= 64 + 2);
    CHECK(profile.timeline.spans().size() <= 64 + 3 * counts_of(profile).size());
    CHECK(timed_counts_of(profile) == counts_of(profile));
    const Timeline::Span all{{}, 0, static_cast<std::uint32_t>(profile.timeline.slots().size()), {}};
    const Timeline::Extent extent = Timeline::Extents(profile.timeline.slots()).of(all);
    CHECK(extent.ticks == 3000);
    CHECK(extent.covered == Approx(profile.recording.covered_seconds * 1e9));
  }
}

TEST_CASE("coarsening keeps each sample in the slot of its time") {
  std::mt19937 random(1);
  Timeline timeline;
  timeline.start(1000, 40);
  std::vector<StackId> truth;
  for (StackId stack = 1; truth.size() < 5000; stack = random() % 40 == 0 ? 1 + stack % 3 : stack) {
    const auto from = static_cast<int>(truth.size()) * 1ms;
    add_tick(timeline, from, from + 1ms, truth.emplace_back(stack));
  }
  const auto& slots = timeline.slots();
  REQUIRE(slots.size() > 8);
  const Timeline::Extents extents(slots);
  std::map<std::pair<std::size_t, StackId>, std::uint64_t> kept;
  for (const Timeline::Span& span : timeline.spans()) {
    for (std::size_t slot = span.first; slot < span.first + span.length; ++slot) {
      kept[{slot, span.key.stack}] += span.tally.samples * slots[slot].ticks / extents.of(span).ticks;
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
