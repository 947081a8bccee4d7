// Which threads are read, and what a damaged one costs.
#include <algorithm>
#include <random>

#include "catch.h"
#include "fixtures/fake_python.h"

namespace pystack::test {
namespace {

using python::Quality;

struct Server : FakePython {
  explicit Server(Popping popping = Popping::Clears) : FakePython(popping) {
    const Address serve = add_code("serve");
    for (int count = 0; count < 4; ++count) {
      threads.push_back(&add_thread());
      call(*threads.back(), serve);
      call(*threads.back(), add_code("job" + std::to_string(count)));
    }
  }

  void settle() {
    for (int tick = 0; tick < 3; ++tick) sample(*threads[0]);
    target.reads = 0;
    target.ranges_read.clear();
  }

  [[nodiscard]] bool was_read(const FakeThread& thread) const {
    return std::count(target.ranges_read.begin(), target.ranges_read.end(), thread.state) > 0;
  }

  std::vector<FakeThread*> threads;
};

}  // namespace

TEST_CASE("a steady tick is one read, which leaves out the parked threads") {
  Server python(GENERATE(Popping::Clears, Popping::LeavesAlive));
  python.settle();
  python.move_to(python.threads[3]->frames.back(), At::Loop);
  CHECK(python.sample(*python.threads[3]) == "serve:3 job3:4");
  CHECK(python.target.reads == 1);
  CHECK(python.was_read(*python.threads[3]));
  CHECK_FALSE(python.was_read(*python.threads[0]));
  CHECK(python.sample(*python.threads[0]) == "serve:3 job0:2");
}

TEST_CASE("a thread that had the GIL between two ticks is read again") {
  Server python;
  python.settle();
  python.give_gil(*python.threads[1]);
  python.return_from(*python.threads[1]);

  SECTION("it still has it, and only it and the last holder are read") {
    CHECK(python.sample(*python.threads[1]) == "serve:3");
    CHECK_FALSE(python.was_read(*python.threads[0]));
  }
  SECTION("it has given it back") {
    python.give_gil(*python.threads[3]);
    CHECK(python.sample(*python.threads[1]) == "serve:3");
  }
}

TEST_CASE("a thread that runs just after it was copied is read at the next tick") {
  Server python;
  python.settle();
  python.give_gil(*python.threads[1]);
  python.give_gil(*python.threads[3]);
  bool copied = false;
  bool done = false;
  python.target.before_range = [&](const ReadRequest& request) {
    copied = copied || request.address == python.threads[1]->state;
    if (!copied || request.address != python.interpreter || std::exchange(done, true)) return;
    python.give_gil(*python.threads[1]);
    python.return_from(*python.threads[1]);
    python.give_gil(*python.threads[3]);
  };
  CHECK(python.sample(*python.threads[1]) == "serve:3 job1:2");
  CHECK(python.sample(*python.threads[1]) == "serve:3");
}

TEST_CASE("new threads appear, and ended ones go") {
  Server python;
  python.settle();
  FakeThread& late = python.add_thread();
  python.call(late, python.add_code("late"));
  CHECK(python.sample(late) == "late:2");

  python.give_gil(*python.threads[1]);
  python.target.put(python.threads[2]->state, python.layout.thread.next, python.threads[0]->state);
  python.target.put(python.threads[0]->state, python.layout.thread.previous, python.threads[2]->state);
  python.target.unmap(python.threads[1]->state);
  CHECK(python.sample(*python.threads[0]) == "serve:3 job0:2");
  CHECK(python.runtime().interpreters()[0]->members().size() == 4);
  CHECK_FALSE(python.runtime().interpreters()[0]->lacks_threads());
}

TEST_CASE("a damaged chain costs its own outer frames only, and says so") {
  Server python;
  const FakeThread& damaged = *python.threads[1];
  const Address inner = damaged.frames[1].address;
  SECTION("it leads nowhere") { python.target.put(inner, python.layout.frame.previous, 0xDEAD0); }
  SECTION("it leads to no root") { python.target.put(inner, python.layout.frame.previous, 0); }
  SECTION("the caller has no code") {
    python.target.put(damaged.frames[0].address, python.layout.frame.executable, inner);
  }
  python.settle();
  CHECK(python.sample(damaged) == "<unreadable frames> job1:2");
  CHECK(python.reader_of(damaged).quality() == Quality::Broken);
  CHECK(python.sample(*python.threads[0]) == "serve:3 job0:2");
  CHECK(python.sample(*python.threads[2]) == "serve:3 job2:2");
}

TEST_CASE("a cycle of frames ends the walk") {
  Server python;
  const FakeThread& damaged = *python.threads[1];
  python.target.put(damaged.frames[0].address, python.layout.frame.previous, damaged.frames[1].address);
  python.settle();
  CHECK(python.reader_of(damaged).quality() == Quality::Broken);
  CHECK(python.reader_of(damaged).chain().size() < 8);
}

TEST_CASE("a list of threads that breaks off is reported") {
  Server python;
  const Address next = GENERATE_REF(Address{0xDEAD0}, python.threads[3]->state);
  python.target.put(python.threads[2]->state, python.layout.thread.next, next);
  CHECK(python.sample(*python.threads[2]) == "serve:3 job2:2");
  CHECK(python.runtime().interpreters()[0]->lacks_threads());
}

TEST_CASE("a name past the limit is cut with a mark") {
  FakePython python;
  FakeThread& thread = python.add_thread();
  python.call(thread, python.add_code(std::string(20000, 'n')));
  CHECK(python.sample(thread) == std::string(16384, 'n') + "…:2");
}

TEST_CASE("the end of the process is told from a failed read") {
  Server python;
  python.settle();
  python.target.gone = true;
  CHECK(python.runtime().sample(python.now += python.period).error() == Fault::ProcessGone);
}

TEST_CASE("any damage to memory leaves the sample finite") {
  const unsigned seed = GENERATE(range(0U, 150U));
  std::mt19937_64 random(seed);
  Server python(seed % 2 == 0 ? Popping::Clears : Popping::LeavesAlive);
  python.resume(*python.threads[3], python.add_code("items"));
  std::vector<Address> blocks;
  for (const auto& [start, bytes] : python.target.blocks()) blocks.push_back(start);
  const auto some_word = [&] { return blocks[random() % blocks.size()] + kWord * (random() % 24); };
  for (int round = 0; round < 6; ++round) {
    for (int count = 0; count < 8; ++count) {
      python.target.put(some_word(), random() % 2 == 0 ? some_word() : random() >> (random() % 64));
    }
    python.target.reads = 0;
    const Read<void> outcome = python.runtime().sample(python.now += python.period);
    REQUIRE((outcome || outcome.error() == Fault::Unmapped));
    REQUIRE(python.target.reads < 5000);
  }
}

}  // namespace pystack::test
