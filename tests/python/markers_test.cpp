// The markers `<GC>` and `<shutdown>`, as CPython's flags come and go between samples.
#include <algorithm>

#include "catch.h"
#include "fixtures/fake_python.h"

namespace pystack::test {
namespace {

// Two threads, of which `first` has the GIL.
struct TwoThreads : FakePython {
  explicit TwoThreads(bool has_collector_frame) {
    if (!has_collector_frame) layout.collector.frame = {}, layout.collector.young_collections = {8};
    call(second, add_code("worker"));
    give_gil(first);
    for (int warm = 0; warm < 8; ++warm) sample(first);
  }

  void set_collecting(bool is_collecting, Address frame = 0) {
    target.put(interpreter + layout.collector.offset, layout.collector.collecting, is_collecting);
    target.put(interpreter + layout.collector.offset, layout.collector.frame, frame);
  }

  FakeThread& first = add_thread();
  FakeThread& second = add_thread();
  FakeFrame main = call(first, add_code("<module>"));
};

}  // namespace

TEST_CASE("the collector shows above the frame that started it") {
  TwoThreads python(true);
  python.call_through_c(python.first, python.add_code("__del__"));
  python.set_collecting(true, python.main.address);
  CHECK(python.sample(python.first) == "<module>:3 <GC> __del__:2");
  CHECK(python.reader_of(python.first).is_collecting());
  CHECK_FALSE(python.reader_of(python.second).is_collecting());
  python.set_collecting(false, python.main.address);
  CHECK(python.sample(python.first) == "<module>:3 __del__:2");
  CHECK_FALSE(python.reader_of(python.first).is_collecting());
}

TEST_CASE("a stack that is not copied again gains and loses the collector's marker") {
  TwoThreads python(true);
  python.target.ranges_read.clear();
  python.set_collecting(true, python.second.frames[0].address);
  CHECK(python.sample(python.second) == "worker:2 <GC>");
  python.set_collecting(false);
  CHECK(python.sample(python.second) == "worker:2");
  CHECK(std::ranges::count(python.target.ranges_read, python.second.state) == 0);
}

TEST_CASE("with only the flag, the collector is in the thread that has kept the GIL") {
  TwoThreads python(false);
  python.set_collecting(true);
  CHECK(python.sample(python.first) == "<module>:2 <GC>");

  SECTION("it costs no further read, once several searches have cleared the stack") {
    for (int tick = 0; tick < 10; ++tick) python.sample(python.first);
    const int reads = python.target.reads;
    for (int tick = 0; tick < 10; ++tick) {
      python.set_collecting(tick % 2 == 1);
      CHECK(python.sample(python.first) == (tick % 2 == 1 ? "<module>:2 <GC>" : "<module>:2"));
    }
    CHECK(python.target.reads == reads + 10);
  }
  SECTION("it stays there while a destructor lets another thread run") {
    python.give_gil(python.second);
    CHECK(python.sample(python.second) == "worker:2");
    CHECK(python.sample(python.first) == "<module>:2 <GC>");
  }
  SECTION("the next collection may be another thread's") {
    python.give_gil(python.second);
    python.target.put(python.interpreter + python.layout.collector.offset, python.layout.collector.young_collections,
                      1);
    CHECK(python.sample(python.second) == "worker:2 <GC>");
    CHECK(python.sample(python.first) == "<module>:2");
  }
  SECTION("a thread that goes on running under the flag is not collecting") {
    for (const At instruction : {At::Loop, At::OtherLoop}) {
      python.move_to(python.main, instruction);
      python.sample(python.first);
    }
    CHECK(python.sample(python.first) == "<module>:5");
  }
}

TEST_CASE("the collector's marker goes into the stack of the running task") {
  TwoThreads python(true);
  const FakeFrame task = python.call(python.first, python.add_code("task"));
  python.call_through_c(python.first, python.add_code("__del__"));
  python.set_collecting(true, task.address);
  REQUIRE(python.sample(python.first) == "<module>:3 task:3 <GC> __del__:2");
  const python::Thread& thread = python.reader_of(python.first);
  const auto without_root = [&](StackId whole) {
    StackId stack = kEmptyStack;
    const std::vector<FrameId> frames = python.stacks.frames_of(whole);
    for (const FrameId frame : std::span(frames).subspan(1)) stack = python.stacks.push(stack, frame);
    return stack;
  };
  CHECK(thread.mark_collector_in(without_root(thread.unmarked_stack())) == without_root(thread.stack()));
}

TEST_CASE("the shutdown is the root of one thread's stack") {
  TwoThreads python(true);
  SECTION("the interpreter's flag means the first thread") {
    python.target.put(python.interpreter, python.layout.interpreter.finalizing, 1);
    CHECK(python.sample(python.first) == "<module>:2");  // That stack may be from before the flag.
    python.set_collecting(true, python.main.address);
    CHECK(python.sample(python.first) == "<shutdown> <module>:2 <GC>");
    CHECK(python.sample(python.second) == "worker:2");
  }
  SECTION("the runtime names the thread") {
    python.target.put(python.runtime_address, python.layout.runtime.finalizing, python.second.state);
    CHECK(python.sample(python.second) == "<shutdown> worker:2");
    CHECK(python.sample(python.first) == "<module>:2");
  }
}

TEST_CASE("only python itself is still shutting down when its interpreter is gone") {
  FakePython python;
  python.is_standalone = GENERATE(true, false);
  const bool has_finalized = GENERATE(true, false);
  FakeThread& thread = python.add_thread();
  python.call(thread, python.add_code("<module>"));
  REQUIRE(python.sample(thread) == "<module>:2");
  CHECK_FALSE(python.runtime().exiting_thread());

  python.target.put(python.runtime_address, python.layout.runtime.interpreters, 0);
  python.target.put(python.runtime_address, python.layout.runtime.finalizing, has_finalized ? thread.state : 0);
  REQUIRE(python.runtime().sample(python.now + python.period));
  const python::ExitingThread exiting = python.runtime().exiting_thread().value_or(python::ExitingThread());
  const bool is_exiting = python.is_standalone && has_finalized;
  CHECK(exiting.tid == (is_exiting ? 100 : 0));
  CHECK(python.stacks.frames_of(exiting.stack).size() == (is_exiting ? 1U : 0U));
}

}  // namespace pystack::test
