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
    layout.code.flags = {68};
    function_type = target.allocate(128);
    target.put(function_type, layout.type.name, function_type + 64);
    target.write(function_type + 64, std::as_bytes(std::span("function")));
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
    target.put(callables[frame], layout.object.type, function_type);
    target.put(callables[frame], layout.function.code, code);
    codes[frame] = code;
    target.put(frame, layout.frame.executable, code);
    target.put(frame, layout.frame.value_stack, frame + kValueStack);
    set_state(frame, FrameState::Returned);
    return frame;
  }

  Address add_generator(const std::string& name) {
    const Address frame = add_function(name);
    callables[frame] = target.allocate(64);
    target.put(codes[frame], layout.code.flags, 0x20);
    target.put(frame, layout.frame.generator, callables[frame]);
    return frame;
  }

  void set_state(Address frame, FrameState state) { target.put(frame, layout.frame.state, state); }
  void set_references(Address frame, int count) { target.put(frame, layout.object.references, count); }
  void set_current(Address frame) { target.put(thread->state, layout.thread.frame, frame); }
  void go_to(Address frame, At instruction) {
    target.put(frame, layout.frame.last_instruction, static_cast<int>(instruction) * layout.frame.steps_per_unit);
  }

  // The callee's half of a call.
  void run(Address frame, Address back) {
    target.put(frame, layout.frame.previous, back);
    set_state(frame, FrameState::Executing);
    set_references(frame, 1);
    if (back != 0) set_references(back, 2);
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
    set_references(frame, 0);
    set_references(back, 1);
    set_current(back);
  }

  void yield(Address frame, Address back) {
    set_state(frame, FrameState::Suspended);
    target.put(frame, layout.frame.previous, 0);
    set_references(back, 1);
    set_current(back);
  }

  // Runs `change` once, when the next sample has read so many times at this address.
  void after_reads_of(Address address, int count, const std::function<void()>& change) {
    target.before_range = [address, count, change, done = false](const ReadRequest& request) mutable {
      if (count <= 0 && !std::exchange(done, true)) change();
      count -= address - request.address < request.into.size() ? 1 : 0;
    };
  }

  // Runs `change` right after the instant of the next sample.
  void after_instant(const std::function<void()>& change) {
    after_reads_of(thread->state + layout.thread.frame.offset, 1, change);
  }

  // Lets samples see the call, and then ends it.
  void teach(Address from, Address frame, At instruction = At::Call) {
    enter(from, frame, instruction);
    for (int tick = 0; tick < 2; ++tick) stack();
    leave(frame, from);
    go_to(from, At::Load);
    stack();
  }

  std::string stack() { return sample(*thread); }
  Quality quality() { return reader_of(*thread).quality(); }

  FakeThread* thread = nullptr;
  Address main = 0;
  Address function_type = 0;
  std::map<Address, Address> codes;      // By the frame.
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

TEST_CASE(
    "heap frames: calls that return before they are read are in the sample, without the lines that are not known") {
  HeapPython python;
  const Address outer = python.add_function("outer");
  const Address inner = python.add_function("inner");
  python.enter(python.main, outer);
  const bool has_seen_inner_call = GENERATE(false, true);
  if (has_seen_inner_call) python.teach(outer, inner);
  for (int tick = 0; tick < 2; ++tick) python.stack();
  python.enter(outer, inner);
  python.after_instant([&] {
    python.leave(inner, outer);
    python.leave(outer, python.main);
    python.go_to(python.main, At::Load);
  });
  CHECK(python.stack() == (has_seen_inner_call ? "main:3 outer:3 inner" : "main:3 outer inner"));
  CHECK(python.quality() == Quality::LacksLine);
  CHECK(python.stack() == "main:2");
  CHECK(python.quality() == Quality::Whole);
}

TEST_CASE("heap frames: a call that begins after the instant is not in the sample") {
  HeapPython python;
  const Address later = python.add_function("later");
  python.teach(python.main, later);
  python.after_instant([&] { python.enter(python.main, later); });
  CHECK(python.stack() == "main:3");
}

TEST_CASE("heap frames: a later run of a brief function gives its line") {
  HeapPython python;
  const Address brief = python.add_function("brief");
  python.teach(python.main, brief);
  python.enter(python.main, brief);
  python.leave(brief, python.main);
  python.set_current(brief);
  python.after_reads_of(brief, 3, [&] { python.enter(python.main, brief), python.go_to(brief, At::Loop); });
  CHECK(python.stack() == "main:3 brief:4");
  CHECK(python.quality() == Quality::Whole);
}

TEST_CASE("heap frames: a caller that calls from two lines, and has left both, has no line") {
  HeapPython python;
  const Address brief = python.add_function("brief");
  python.teach(python.main, brief, At::Call);
  python.teach(python.main, brief, At::Loop);
  python.enter(python.main, brief);
  python.after_instant([&] { python.leave(brief, python.main), python.go_to(python.main, At::Load); });
  CHECK(python.stack() == "main brief");
}

TEST_CASE("heap frames: a shared function that was called again does not take its old callee to its new caller") {
  HeapPython python;
  const Address first = python.add_function("first");
  const Address second = python.add_function("second");
  const Address shared = python.add_function("shared");
  const Address of_first = python.add_function("of_first");
  const Address of_second = python.add_function("of_second");
  const auto climb = [&](Address caller, Address leaf) {
    python.enter(python.main, caller), python.enter(caller, shared), python.enter(shared, leaf);
  };
  const auto descend = [&](Address caller, Address leaf) {
    python.leave(leaf, shared), python.leave(shared, caller), python.leave(caller, python.main);
  };
  for (int round = 0; round < 2; ++round) {
    for (const auto& [caller, leaf] : {std::pair(first, of_first), std::pair(second, of_second)}) {
      climb(caller, leaf);
      python.stack();
      descend(caller, leaf);
    }
  }
  climb(first, of_first);
  python.after_instant([&] { descend(first, of_first), climb(second, of_second); });
  CHECK(python.stack() == "main:3 second:3 shared:3");
  CHECK(python.quality() == Quality::Unfinished);
}

TEST_CASE("heap frames: the free list is not taken for a chain of callers") {
  HeapPython python;
  const Address recursive = python.add_function("recursive");
  const Address twin = python.add_function("unused");
  python.target.put(twin, python.layout.frame.executable, python.codes[recursive]);
  python.callables[twin] = python.callables[recursive];
  const Address other = python.add_function("other");
  python.teach(python.main, twin);
  python.enter(python.main, recursive);
  python.after_instant([&] {
    python.leave(recursive, python.main);
    python.target.put(recursive, python.layout.frame.previous, other);
    python.enter(python.main, other);
  });
  CHECK(python.stack() == "main:3 other:2");
  CHECK(python.quality() == Quality::Unfinished);
}

TEST_CASE("heap frames: a generator that has yielded is no root of a stack") {
  HeapPython python;
  const Address numbers = python.add_generator("numbers");
  const bool has_seen_its_caller = GENERATE(false, true);
  if (has_seen_its_caller) python.teach(python.main, numbers, At::Loop);
  python.enter(python.main, numbers, At::Loop);
  python.after_instant([&] { python.yield(numbers, python.main), python.go_to(python.main, At::Load); });
  CHECK(python.stack() == (has_seen_its_caller ? "main:4 numbers" : "main:2"));
  CHECK(python.quality() == (has_seen_its_caller ? Quality::LacksLine : Quality::Unfinished));
}

TEST_CASE("heap frames: a generator that passes on a throw is the root, as it is for CPython 3.9") {
  HeapPython python;
  const Address relay = python.add_generator("relay");
  const Address engine = python.add_generator("engine");
  python.enter(relay, engine, At::Load);
  python.set_state(relay, FrameState::Suspended);
  CHECK(python.stack() == "relay:2 engine:2");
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
