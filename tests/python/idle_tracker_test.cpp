// Among many threads that trade the GIL, those that have had no CPU are not copied.
#include <algorithm>
#include <utility>

#include "catch.h"
#include "fixtures/fake_python.h"

namespace pystack::test {
namespace {

constexpr std::size_t kThreads = 20;

struct BusyServer : FakePython {
  explicit BusyServer(bool can_be_watched = true) {
    const Address serve = add_code("serve");
    const Address job = add_code("job");
    for (std::size_t index = 0; index < kThreads; ++index) {
      threads.push_back(&add_thread());
      call(*threads.back(), serve);
      call(*threads.back(), job);
      if (can_be_watched) stamp_of(index) = 0;
    }
    for (int count = 0; count < 50; ++count) tick(0);
  }

  std::optional<std::uint64_t>& stamp_of(std::size_t index) {
    return target.run_counters[100 + static_cast<Pid>(index)];
  }

  // The GIL's count alone no longer says who has run.
  std::string tick(std::size_t index) {
    give_gil(*threads[kThreads - 2]);
    give_gil(*threads[kThreads - 1]);
    target.ranges_read.clear();
    return sample(*threads[index]);
  }

  [[nodiscard]] std::size_t threads_read() const {
    return static_cast<std::size_t>(std::count_if(threads.begin(), threads.end(), [&](const FakeThread* thread) {
      return std::count(target.ranges_read.begin(), target.ranges_read.end(), thread->state) > 0;
    }));
  }

  std::vector<FakeThread*> threads;
};

}  // namespace

TEST_CASE("threads that have slept are not copied, but for the GIL's holder and one in turn") {
  BusyServer python;
  CHECK(python.tick(3) == "serve:3 job:2");
  CHECK(python.threads_read() <= 2);
}

TEST_CASE("where sleep cannot be watched, all threads that may have run are copied") {
  BusyServer python(false);
  python.return_from(*python.threads[3]);
  CHECK(python.tick(3) == "serve:3");
  CHECK(python.threads_read() == kThreads);
}

TEST_CASE("a watched thread is copied once it has had a CPU, and for as long as it has one") {
  BusyServer python;
  python.stamp_of(3) = GENERATE(std::optional<std::uint64_t>(1), std::optional<std::uint64_t>());
  python.move_to(python.threads[3]->frames.back(), At::Loop);
  CHECK(python.tick(3) == "serve:3 job:4");
  python.stamp_of(3) = std::nullopt;
  python.return_from(*python.threads[3]);
  CHECK(python.tick(3) == "serve:3");
}

TEST_CASE("a watched thread that runs during a tick is copied at the next, though the GIL has rested since") {
  BusyServer python;
  python.target.before_range = [&, done = false](const ReadRequest& /*request*/) mutable {
    if (std::exchange(done, true)) return;
    python.stamp_of(3) = 1;
    python.give_gil(*python.threads[3]);
    python.return_from(*python.threads[3]);
    python.give_gil(*python.threads[kThreads - 1]);
  };
  python.tick(3);
  CHECK(python.sample(*python.threads[3]) == "serve:3");
}

TEST_CASE("a thread state that another thread runs is found out, and copied from then on") {
  BusyServer python;
  python.move_to(python.threads[3]->frames.back(), At::Loop);
  for (std::size_t count = 0; count < kThreads; ++count) python.tick(3);
  CHECK(python.tick(3) == "serve:3 job:4");
  for (int count = 0; count < 200; ++count) python.tick(3);
  for (const auto& [instruction, stack] : {std::pair(At::OtherLoop, "serve:3 job:5"), {At::Loop, "serve:3 job:4"}}) {
    python.move_to(python.threads[3]->frames.back(), instruction);
    CHECK(python.tick(3) == stack);
  }
}

TEST_CASE("a thread that runs at every tick is rid of its watch") {
  BusyServer python;
  const int watches = python.target.watches;
  for (std::uint64_t turn = 1; turn < 70; ++turn) {
    python.stamp_of(3) = turn;
    python.tick(3);
  }
  CHECK(python.target.watches <= watches - 1);
  CHECK(python.target.watches >= watches - 2);  // The GIL's holder, too, is copied at every tick.
}

}  // namespace pystack::test
