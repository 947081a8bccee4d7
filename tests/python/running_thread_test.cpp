// Copies of a running thread that are torn in each known way.
#include "catch.h"
#include "fixtures/fake_python.h"

namespace pystack::test {
namespace {

using python::Quality;

// A thread in `main`, whose copy has been planned.
struct Running : FakePython {
  explicit Running(Popping popping = Popping::Clears) : FakePython(popping) {
    for (int warm = 0; warm < 2; ++warm) sample(thread);
  }

  // Runs `change` once the next batch has been read, before any further one.
  void after_first_copy(const std::function<void()>& change) {
    target.before_range = [this, change, first = target.reads + 1, done = false](const ReadRequest& request) mutable {
      const bool starts_batch =
          request.address >= thread.chunk && request.address < thread.chunk + kPage && request.into.size() != kPage;
      if (target.reads > first && starts_batch && !std::exchange(done, true)) change();
    };
  }

  [[nodiscard]] Quality quality() { return reader_of(thread).quality(); }

  FakeThread& thread = add_thread();
  FakeFrame main = call(thread, add_code("main"));
};

}  // namespace

TEST_CASE("the top is found in the frames, not in a stale thread state") {
  Running python(GENERATE(Popping::Clears, Popping::LeavesAlive));
  python.call(python.thread, python.add_code("outer"));
  const FakeFrame inner = python.call(python.thread, python.add_code("inner"));

  SECTION("the state is from before the calls") {
    python.target.put(python.thread.state, python.layout.thread.frame, python.main.address);
    CHECK(python.sample(python.thread) == "main:3 outer:3 inner:2");
  }
  SECTION("the state is from before a return") {
    python.return_from(python.thread);
    python.return_from(python.thread);
    python.target.put(python.thread.state, python.layout.thread.frame, inner.address);
    CHECK(python.sample(python.thread) == "main:3");
  }
  CHECK(python.quality() == Quality::Whole);
}

TEST_CASE("a callee from after the next call is not joined to the caller from before it") {
  Running python(GENERATE(Popping::Clears, Popping::LeavesAlive));
  const FakeFrame a0 = python.call(python.thread, python.add_code("a0"));
  const Address a1 = python.add_code("a1");
  const FakeFrame place = python.call(python.thread, a1);
  REQUIRE(python.sample(python.thread) == "main:3 a0:3 a1:2");
  python.write_frame({place.address, python.add_code("b1")}, a0.address);

  SECTION("a later copy completes the stack") {
    python.after_first_copy([&] { python.write_frame(place, a0.address); });
    CHECK(python.sample(python.thread) == "main:3 a0:3 a1:2");
    CHECK(python.quality() == Quality::Whole);
  }
  SECTION("a later copy of other work does not replace it") {
    python.after_first_copy([&] {
      python.return_from(python.thread);
      python.return_from(python.thread);
      python.call(python.thread, python.add_code("easy"));
    });
    CHECK(python.sample(python.thread) == "main:3 a0:3");
    CHECK(python.quality() == Quality::Unfinished);
    CHECK(python.sample(python.thread) == "main:3 easy:2");
  }
  SECTION("a call that every copy shows is real, whatever made it") {
    CHECK(python.sample(python.thread) == "main:3 a0:3 b1:2");
  }
}

TEST_CASE("a tear between a caller and its own operands is caught by its record of calls") {
  Running python;
  const FakeFrame a0 = python.call(python.thread, python.add_code("a0"));
  const FakeFrame a1 = python.call(python.thread, python.add_code("a1"));
  for (int tick = 0; tick < 40; ++tick) {
    python.move_to(a1, tick % 2 == 0 ? At::Load : At::Loop);
    python.sample(python.thread);
  }
  python.return_from(python.thread);
  python.call(python.thread, python.add_code("b1"));
  python.after_first_copy([&] { python.return_from(python.thread), python.move_to(a0, At::Load); });
  CHECK(python.sample(python.thread) == "main:3 a0:3");
}

TEST_CASE("code is not checked again within 100 microseconds, unless a call has changed") {
  Running python(Popping::LeavesAlive);
  const Address code = python.add_code("first");
  python.call(python.thread, code);
  for (int tick = 0; tick < 3; ++tick) python.sample(python.thread);
  python.period = std::chrono::microseconds(60);
  python.replace_code(code, "second");
  SECTION("the same calls are the stack of a moment ago") {
    CHECK(python.sample(python.thread) == "main:3 first:2");
    CHECK(python.sample(python.thread) == "main:3 second:2");
  }
  SECTION("a new call is never put on a stale name") {
    python.call(python.thread, python.add_code("callee"));
    CHECK(python.sample(python.thread) == "main:3 second:3 callee:2");
  }
}

TEST_CASE("a generator is not put on a caller that stands elsewhere") {
  Running python;
  const FakeFrame generator = python.resume(python.thread, python.add_code("items"));
  REQUIRE(python.sample(python.thread) == "main:4 items:2");
  python.move_to(python.main, At::Load);
  python.after_first_copy([&] {
    python.target.put(generator.address, python.layout.frame.previous, 0);
    python.target.put(python.thread.state, python.layout.thread.frame, python.main.address);
  });
  CHECK(python.sample(python.thread) == "main:2");
}

TEST_CASE("a generator is not put on a call of C code because that was met twice in a row") {
  Running python;
  const auto stay = [&](At instruction, int ticks) {
    python.target.before_range = nullptr;
    python.target.put(python.thread.state, python.layout.thread.frame, python.main.address);
    python.move_to(python.main, instruction);
    for (int tick = 0; tick < ticks; ++tick) python.sample(python.thread);
  };
  const Address items = python.add_code("items");
  const auto sample_that_only_one_copy_shows = [&] {
    const FakeFrame generator = python.resume_through_c(python.thread, items);
    python.after_first_copy([&python, generator] {
      python.target.put(generator.address, python.layout.frame.previous, 0);
      python.target.put(python.thread.state, python.layout.thread.frame, python.main.address);
      python.move_to(python.main, At::Load);
    });
    return python.sample(python.thread);
  };

  SECTION("it may be a tear") {
    stay(At::Call, 1);
    CHECK(sample_that_only_one_copy_shows() == "main:3");
  }
  SECTION("a call that has lasted long is believed") {
    stay(At::Call, 10);
    CHECK(sample_that_only_one_copy_shows() == "main:3 items:2");
  }
  SECTION("so is one that has often run generators") {
    for (int call = 0; call < 10; ++call) {
      python.resume_through_c(python.thread, items);
      REQUIRE(python.sample(python.thread) == "main:3 items:2");
      stay(At::Load, 1);
    }
    stay(At::Call, 1);
    CHECK(sample_that_only_one_copy_shows() == "main:3 items:2");
  }
}

TEST_CASE("a generator with several resumers is not joined to one that has moved on") {
  Running python;
  const FakeFrame generator = python.resume(python.thread, python.add_code("items"));
  REQUIRE(python.sample(python.thread) == "main:4 items:2");
  python.move_to(python.main, At::OtherLoop);
  for (int tick = 0; tick < 2; ++tick) REQUIRE(python.sample(python.thread) == "main:5 items:2");

  // Another function takes the resumer's place just after the generator was copied.
  python.move_to(generator, At::Call);
  python.move_to(python.main, At::Loop);
  const Address other = python.add_code("other");
  python.target.before_range = [&, has_copied = false, done = false](const ReadRequest& request) mutable {
    if (has_copied && !std::exchange(done, true)) {
      const Address entry = python.thread.entry;
      python.write_frame({python.main.address, other}, entry);
      python.move_to({python.main.address, other}, At::Loop);
      python.move_to(generator, At::Load);
    }
    has_copied = has_copied || generator.address - request.address < request.into.size();
  };
  CHECK(python.sample(python.thread) == "other:4 items:2");
}

TEST_CASE("a generator that yields during the walk does not become a root") {
  Running python;
  const FakeFrame generator = python.resume(python.thread, python.add_code("items"));
  python.target.put(generator.address, python.layout.frame.previous, 0);
  // However long the thread waits there for a CPU.
  for (int tick = 0; tick < 30; ++tick) CHECK(python.sample(python.thread) == "main:4");
}

TEST_CASE("an overwritten entry from C does not make its callee a root") {
  Running python;
  python.call(python.thread, python.add_code("outer"));
  const FakeFrame callback = python.call_through_c(python.thread, python.add_code("callback"));
  PageCache memory(python.target);
  const Address entry = *get(memory, callback.address, python.layout.frame.previous);
  const Address garbage = GENERATE_REF(Address{0}, python.main.address);

  SECTION("at a place that is new, the stack ends before it") {
    python.target.put(entry, python.layout.frame.previous, garbage);
    CHECK(python.sample(python.thread) == "main:3 outer:3");
    CHECK(python.quality() == Quality::Unfinished);
  }
  SECTION("at a place where one has been, it is taken for one") {
    REQUIRE(python.sample(python.thread) == "main:3 outer:3 callback:2");
    python.target.put(entry, python.layout.frame.previous, garbage);
    python.move_to(callback, At::Loop);
    CHECK(python.sample(python.thread) == "main:3 outer:3 callback:4");
  }
}

TEST_CASE("an overwritten entry does not join its callee to the caller of a frame that has returned") {
  Running python;
  const FakeFrame key = python.call_through_c(python.thread, python.add_code("key"));
  const FakeFrame callback = python.call_through_c(python.thread, python.add_code("callback"));
  REQUIRE(python.sample(python.thread) == "main:3 key:3 callback:2");
  PageCache memory(python.target);
  python.target.put(*get(memory, callback.address, python.layout.frame.previous), python.layout.frame.previous, 0);
  python.move_to(key, At::Return);
  python.target.put(python.thread.state, python.layout.thread.frame, python.main.address);
  CHECK(python.sample(python.thread) == "main:3");
}

TEST_CASE("frames that an exception unwound into C are not shown, though they look alive") {
  Running python(Popping::LeavesAlive);
  python.call_through_c(python.thread, python.add_code("__getattr__"));
  const FakeFrame raiser = python.call(python.thread, python.add_code("raiser"));
  REQUIRE(python.sample(python.thread) == "main:3 __getattr__:3 raiser:2");
  python.unwind(python.thread);
  python.unwind(python.thread);

  SECTION("while the C code goes on") { CHECK(python.sample(python.thread) == "main:3"); }
  SECTION("after the caller has moved on, with a stale thread state") {
    python.move_to(python.main, At::Loop);
    python.target.put(python.thread.state, python.layout.thread.frame, raiser.address);
    CHECK(python.sample(python.thread) == "main:4");
  }
}

TEST_CASE("a finalizer is called from the caller of the frame that returned") {
  Running python;
  const FakeFrame returned = python.call(python.thread, python.add_code("holder"));
  const FakeFrame finalizer = python.call_through_c(python.thread, python.add_code("__del__"));
  PageCache memory(python.target);
  python.target.put(*get(memory, finalizer.address, python.layout.frame.previous), python.layout.frame.previous,
                    python.main.address);
  python.move_to(returned, At::Return);
  python.target.put(python.thread.state, python.layout.thread.frame, GENERATE_REF(returned.address, finalizer.address));
  CHECK(python.sample(python.thread) == "main:3 __del__:2");
}

TEST_CASE("a frame that is being set up is hidden") {
  Running python;
  python.move_to(python.call(python.thread, python.add_code("callee")), At::Start);
  CHECK(python.sample(python.thread) == "main:3");
  CHECK(python.quality() == Quality::Whole);
}

TEST_CASE("a reused code address shows its new name, though the frame's bytes are the same") {
  Running python(GENERATE(Popping::Clears, Popping::LeavesAlive));
  const Address code = python.add_code("first");
  python.call(python.thread, code);
  for (int tick = 0; tick < 3; ++tick) REQUIRE(python.sample(python.thread) == "main:3 first:2");
  python.replace_code(code, "second");
  CHECK(python.sample(python.thread) == "main:3 second:2");
}

TEST_CASE("code that one copy led us to load is checked again with the next") {
  FakePython python(Popping::LeavesAlive);
  FakeThread& thread = python.add_thread();
  const Address code = python.add_code("first");
  python.call(thread, code);
  bool is_loaded = false;
  python.target.before_range = [&](const ReadRequest& request) {
    const auto holds = [&](Address address) { return address - request.address < request.into.size(); };
    if (is_loaded && holds(thread.state)) {
      python.replace_code(code, "second");
      python.target.before_range = nullptr;
    } else {
      is_loaded = is_loaded || holds(code);
    }
  };
  CHECK(python.sample(thread) == "second:2");
}

}  // namespace pystack::test
