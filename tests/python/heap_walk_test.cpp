// The walk of a running thread in CPython 3.10 and before, where each frame is a `PyFrameObject` on the heap.
#include <map>

#include "catch.h"
#include "fixtures/fake_python.h"

namespace pystack::test {
namespace {

using python::Quality;

// Values of `f_state` in 3.10.
enum class FrameState : std::int8_t { Suspended = -1, Executing = 0, Returned = 1 };

// A thread in `main`. Each function has one frame, on a page of its own, which it reuses as CPython's zombie frame.
struct HeapPython : FakePython {
  static constexpr Address kValueStack = 128;

  explicit HeapPython(std::int32_t steps_per_unit = 1) : FakePython(Popping::LeavesAlive) {
    layout.thread.chunk = {}, layout.thread.state = {};
    layout.frame = {};
    auto& frame = layout.frame;
    frame.previous = {24}, frame.executable = {32}, frame.value_stack = {64}, frame.generator = {80};
    frame.last_instruction = {96}, frame.state = {108}, frame.header_size = 112;
    frame.executing = static_cast<std::int8_t>(FrameState::Executing), frame.steps_per_unit = steps_per_unit;
    layout.function.code = {16};
    thread = &add_thread();
    main = add_function("main");
    run(main, 0);
    for (int warm = 0; warm < 2; ++warm) stack();
  }

  // Gives its frame, which has not run yet.
  Address add_function(const std::string& name) {
    const Address frame = target.allocate(256);
    const Address code = add_code(name);
    callables[frame] = target.allocate(64);
    target.put(callables[frame], layout.function.code, code);
    target.put(frame, layout.frame.executable, code);
    target.put(frame, layout.frame.value_stack, frame + kValueStack);
    set_state(frame, FrameState::Returned);
    return frame;
  }

  Address add_generator(const std::string& name) {
    const Address frame = add_function(name);
    callables[frame] = target.allocate(64);
    target.put(frame, layout.frame.generator, callables[frame]);
    return frame;
  }

  void set_state(Address frame, FrameState state) { target.put(frame, layout.frame.state, state); }
  void set_current(Address frame) { target.put(thread->state, layout.thread.frame, frame); }
  void go_to(Address frame, At instruction) {
    target.put(frame, layout.frame.last_instruction, static_cast<int>(instruction) * layout.frame.steps_per_unit);
  }

  // The callee's half of a call.
  void run(Address frame, Address back) {
    target.put(frame, layout.frame.previous, back);
    set_state(frame, FrameState::Executing);
    go_to(frame, At::Load);
    set_current(frame);
  }

  // The caller holds the function or the generator on its value stack.
  void enter(Address from, Address frame, At instruction = At::Call) {
    go_to(from, instruction);
    target.put(from + kValueStack, callables.at(frame));
    run(frame, from);
  }

  // A frame that has returned keeps its `f_back`.
  void leave(Address frame, Address back) {
    go_to(frame, At::Return);
    set_state(frame, FrameState::Returned);
    set_current(back);
  }

  void yield(Address frame, Address back) {
    set_state(frame, FrameState::Suspended);
    target.put(frame, layout.frame.previous, 0);
    set_current(back);
  }

  // Runs `change` once, just before the second copy of the next sample. Each copy ends with the GIL.
  void after_first_copy(const std::function<void()>& change) {
    target.before_range = [this, change, gil_copies = 0, done = false](const ReadRequest& request) mutable {
      if (request.into.size() == kPage) return;
      if (gil_copies > 0 && !std::exchange(done, true)) change();
      gil_copies += gil - request.address < request.into.size() ? 1 : 0;
    };
  }

  std::string stack() { return sample(*thread); }
  Quality quality() { return reader_of(*thread).quality(); }

  FakeThread* thread = nullptr;
  Address main = 0;
  std::map<Address, Address> callables;  // The function or the generator, by its frame.
};

}  // namespace

TEST_CASE("heap frames: the stack follows calls and returns, whether f_lasti counts bytes or units") {
  HeapPython python(GENERATE(1, 2));
  const Address outer = python.add_function("outer");
  const Address inner = python.add_function("inner");
  python.enter(python.main, outer);
  python.enter(outer, inner);
  CHECK(python.stack() == "main:3 outer:3 inner:2");
  CHECK(python.quality() == Quality::Whole);
  python.leave(inner, outer);
  python.go_to(outer, At::Load);
  CHECK(python.stack() == "main:3 outer:2");
  CHECK(python.quality() == Quality::Whole);
}

TEST_CASE("heap frames: the top is the last frame that executes, whatever a stale thread state names") {
  HeapPython python;
  const Address outer = python.add_function("outer");
  const Address inner = python.add_function("inner");
  python.enter(python.main, outer);
  python.enter(outer, inner);
  REQUIRE(python.stack() == "main:3 outer:3 inner:2");

  SECTION("the state is from before the calls") {
    python.go_to(inner, At::Loop);
    python.set_current(python.main);
    CHECK(python.stack() == "main:3 outer:3 inner:4");
  }
  SECTION("the state is from before two returns") {
    python.leave(inner, outer);
    python.leave(outer, python.main);
    python.go_to(python.main, At::Load);
    python.set_current(inner);
    CHECK(python.stack() == "main:2");
  }
  CHECK(python.quality() == Quality::Whole);
}

TEST_CASE("heap frames: a callee from after the next call is not joined to the caller from before it") {
  HeapPython python;
  const Address first = python.add_function("first");
  const Address second = python.add_function("second");
  for (const Address frame : {second, first}) {
    python.enter(python.main, frame);
    python.stack();
    python.leave(frame, python.main);
  }
  python.run(second, python.main);  // `main` still holds `first`.

  SECTION("a later copy completes the stack") {
    python.after_first_copy([&] { python.leave(second, python.main), python.enter(python.main, first); });
    CHECK(python.stack() == "main:3 first:2");
    CHECK(python.quality() == Quality::Whole);
  }
  SECTION("a later copy of other work does not replace it") {
    python.after_first_copy([&] { python.leave(second, python.main), python.go_to(python.main, At::Load); });
    CHECK(python.stack() == "main:3");
    CHECK(python.quality() == Quality::Unfinished);
    CHECK(python.stack() == "main:2");
  }
  SECTION("a call that every copy shows is real, as that of a bound method is") {
    CHECK(python.stack() == "main:3 second:2");
  }
}

TEST_CASE("heap frames: a later run of the callee completes a caller that was copied without it") {
  HeapPython python;
  const Address brief = python.add_function("brief");
  python.enter(python.main, brief);
  REQUIRE(python.stack() == "main:3 brief:2");
  python.leave(brief, python.main);
  python.set_current(brief);
  python.after_first_copy([&] { python.go_to(python.main, At::Load), python.run(brief, python.main); });
  CHECK(python.stack() == "main:3 brief:2");
}

TEST_CASE("heap frames: a generator is on the stack only while it runs") {
  HeapPython python;
  const Address numbers = python.add_generator("numbers");
  python.enter(python.main, numbers, At::Loop);
  REQUIRE(python.stack() == "main:4 numbers:2");

  SECTION("one that has yielded is no root of a stack") {
    python.yield(numbers, numbers);
    python.go_to(python.main, At::Load);
    python.after_first_copy([&] { python.set_current(python.main); });
    CHECK(python.stack() == "main:2");
  }
  SECTION("one that has lost its caller, but still executes, is none either") {
    python.run(numbers, 0);
    python.go_to(python.main, At::Load);
    python.after_first_copy([&] { python.yield(numbers, python.main); });
    CHECK(python.stack() == "main:2");
  }
  SECTION("it is not put on a caller that was copied in the body of its loop") {
    python.go_to(python.main, At::Call);
    python.after_first_copy([&] { python.yield(numbers, python.main); });
    CHECK(python.stack() == "main:3");
  }
}

TEST_CASE("heap frames: a switch of greenlets replaces the whole stack, though the old frames still execute") {
  HeapPython python;
  const Address root = python.add_function("root");
  python.run(root, 0);
  python.enter(root, python.add_function("job"));
  CHECK(python.stack() == "root:3 job:2");
  python.set_current(python.main);
  CHECK(python.stack() == "main:2");
}

TEST_CASE("heap frames: a circle of f_back is never given as a whole stack") {
  HeapPython python;
  const Address a = python.add_function("a");
  const Address b = python.add_function("b");
  python.enter(a, b);
  python.enter(b, a);
  for (int tick = 0; tick < 4; ++tick) {
    python.stack();
    CHECK(python.quality() != Quality::Whole);
  }
}

}  // namespace pystack::test
