#include "dump/capture/loop_judge.h"

#include "catch.h"

namespace pystack {
namespace {

// `make` gives the sighting with that number.
template <class Make>
Progress progress_of(std::uint64_t count, Make make) {
  LoopJudge judge;
  for (std::uint64_t number = 0; number < count; ++number) judge.add(make(number));
  return judge.progress();
}

}  // namespace

TEST_CASE("a loop comes back to a few states, even if one is misread") {
  const auto spinning = [](std::uint64_t n) { return Sighting{n == 40 ? 99 : n % 3, n % 5, true}; };
  CHECK(progress_of(50, spinning) == Progress::Spinning);
  CHECK(progress_of(3, spinning) == Progress::Moving);
  CHECK(progress_of(50, [](std::uint64_t) { return Sighting{}; }) == Progress::Beating);
  CHECK(progress_of(50, [](std::uint64_t) { return Sighting{.handles_exception = true}; }) == Progress::Retrying);
}

TEST_CASE("a thread that takes a single step during the look moves") {
  const std::uint64_t step = GENERATE(range<std::uint64_t>(25, 49));
  CHECK(progress_of(50, [&](std::uint64_t n) { return Sighting{n < step ? 1U : 2U, n, true}; }) == Progress::Moving);
}

TEST_CASE("the steps on the way into a long call are no loop") {
  const std::uint64_t steps = GENERATE(range<std::uint64_t>(1, 24));
  CHECK(progress_of(50, [&](std::uint64_t n) {
          return n < steps ? Sighting{n % 3, n % 7, true} : Sighting{9, 9, true};
        }) == Progress::None);
}

TEST_CASE("a long call is no loop, nor is a server that is idle now and then") {
  CHECK(progress_of(50, [](std::uint64_t) { return Sighting{.wants_cpu = true}; }) == Progress::None);
  CHECK(progress_of(50, [](std::uint64_t n) {
          return Sighting{0, std::min<std::uint64_t>(n, 2), true};
        }) == Progress::None);
  CHECK(progress_of(50, [](std::uint64_t n) { return Sighting{.is_idle = n == 7}; }) == Progress::Moving);
}

}  // namespace pystack
