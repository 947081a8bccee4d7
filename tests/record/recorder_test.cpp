#include "catch.h"
#include "fixtures/allocations.h"
#include "record/recorder_lab.h"

namespace pystack::test {
namespace {

using namespace std::chrono_literals;

// Makes the sampler wake that late, once.
void oversleep(FakeClock& clock, Duration lateness) {
  clock.on_wake = [&clock, lateness]() mutable { clock.time += std::exchange(lateness, {}); };
}

struct CountingSink final : SampleSink {
  std::size_t ticks = 0;
  std::size_t samples = 0;
  std::size_t weightless = 0;
  std::size_t removed = 0;

  void begin_tick(const Tick& /*tick*/) override { ++ticks; }
  void remove(const PythonProcess& /*process*/) override { ++removed; }
  void add(const Tick& /*tick*/, const PythonProcess& /*process*/, std::span<const Sample> added) override {
    samples += added.size();
    for (const Sample& sample : added) weightless += sample.weight == Duration() ? 1U : 0U;
  }
};

}  // namespace

TEST_CASE("a recording has one sample of each thread for each period of its duration") {
  RecorderLab lab;
  lab.python.call(lab.python.add_thread(), lab.python.add_code("worker"));
  lab.options.delay = 300ms;
  lab.options.duration = 500ms;
  const Instant launch = lab.clock.now();
  CHECK_FALSE(lab.start().run_until(Instant::max()));
  CHECK(lab.clock.now() - launch == 800ms);

  const Profile profile = lab.recorder->take().named();
  CHECK(profile.recording.ticks == 500);
  CHECK(profile.recording.missed_ticks == 0);
  CHECK(profile.recording.seconds == Approx(0.5));
  CHECK(profile.recording.processes == 1);
  for (const char* function : {"main", "worker"}) {
    CHECK(tally_in(profile, function).samples == 500);
    CHECK(milliseconds_in(profile, function) == Approx(500));
  }
  const ThreadList list(profile);
  REQUIRE(list.threads.size() == 2);
  CHECK((list.threads[0].tid == 100 && list.threads[0].is_main && list.threads[0].name == "MainThread"));
  CHECK((list.threads[1].tid == 101 && !list.threads[1].is_main && list.threads[1].pid == RecorderLab::kPid));
}

TEST_CASE("a phase in which ticks are missed keeps its length") {
  RecorderLab lab;
  lab.start();
  lab.run_to(1s);
  lab.python.call(lab.main_thread(), lab.python.add_code("crowded"));
  lab.clock.on_wake = [&] { lab.clock.time += 9ms; };
  lab.run_to(2s);

  const Profile profile = lab.recorder->copy_so_far();
  CHECK(milliseconds_in(profile, "main") == Approx(1000));
  CHECK(milliseconds_in(profile, "crowded") == Approx(1000).margin(11));
  CHECK(tally_in(profile, "crowded").samples < 130);
  CHECK(profile.recording.missed_ticks > 870);
  CHECK(profile.recording.holes == 0);
}

TEST_CASE("a tick that is over a second late leaves a hole") {
  RecorderLab lab;
  lab.options.duration = 4s;
  lab.start();
  lab.run_to(1s);
  const auto [lateness, hole] = GENERATE(table<Duration, double>({{900ms, 0}, {2s, 2}, {60s, 3}}));
  oversleep(lab.clock, lateness);
  lab.run_to(1h);

  const Profile profile = lab.recorder->take().named();
  CHECK(profile.recording.holes == (hole > 0 ? 1 : 0));
  CHECK(profile.recording.hole_seconds == Approx(hole).margin(0.002));
  CHECK(milliseconds_in(profile, "main") + 1000 * profile.recording.hole_seconds == Approx(4000));
  const auto& slots = profile.timeline.slots();
  CHECK(std::count_if(slots.begin(), slots.end(), [](const auto& slot) { return slot.ticks == 0; }) == (hole > 0));
}

TEST_CASE("a long reading is a hole only if the sampler was stopped in it") {
  RecorderLab lab;
  lab.start();
  lab.run_to(1s);
  const bool was_stopped = GENERATE(false, true);
  lab.python.target.before_range = [&, left = Duration(3s)](const ReadRequest& /*request*/) mutable {
    if (!was_stopped) lab.clock.used += left;
    lab.clock.time += std::exchange(left, {});
  };
  lab.run_to(5s);
  const Profile profile = lab.recorder->copy_so_far();
  CHECK(profile.recording.holes == (was_stopped ? 1 : 0));
  CHECK(milliseconds_in(profile, "main") == Approx(was_stopped ? 2000 : 5000).margin(2));
}

TEST_CASE("the profile has only the thread with the GIL in that mode, and a sink has all") {
  RecorderLab lab;
  lab.python.call(lab.python.add_thread(), lab.python.add_code("holder"));
  lab.options.mode = Mode::Gil;
  lab.options.duration = 100ms;
  CountingSink sink;
  lab.make().add_sink(sink);
  REQUIRE(lab.recorder->follow_running(RecorderLab::kPid));
  lab.run_to(1h);

  CHECK(milliseconds_in(lab.recorder->profile(), "holder") == Approx(100));
  CHECK(tally_in(lab.recorder->profile(), "main").empty());
  CHECK((sink.ticks == 100 && sink.samples == 200 && sink.weightless == 100 && sink.removed == 1));
}

TEST_CASE("periods add up to the recording, and need no new attach") {
  RecorderLab lab;
  lab.start();
  const bool has_many_stacks = GENERATE(false, true);
  lab.run_to(100ms);
  if (has_many_stacks) {
    // Each thread has its own path through two functions, which makes more stacks than a rotation keeps.
    const std::array codes{lab.python.add_code("left"), lab.python.add_code("right")};
    for (std::size_t path = 0; path < 400; ++path) {
      FakeThread& thread = lab.python.add_thread();
      for (std::size_t depth = 0; depth < 100; ++depth) lab.python.call(thread, codes.at(path >> depth % 10 & 1));
    }
  }
  lab.run_to(102ms);
  const Profile first = lab.recorder->end_period().named();
  CHECK((lab.recorder->profile().stacks.function_count() == 0) == has_many_stacks);
  lab.run_to(105ms);
  const Profile second = lab.recorder->take().named();

  CHECK(milliseconds_in(first, "main") == Approx(102));
  CHECK(first.recording.seconds == Approx(0.102));
  CHECK(milliseconds_in(second, "main") == Approx(3));
  CHECK(second.timeline.slots().front().start == 0s);
  CHECK(ThreadList(second).threads.front().name == "MainThread");
  CHECK(lab.python.attaches == 1);
}

TEST_CASE("a recording ends with its process, or on a signal") {
  RecorderLab lab;
  lab.start();
  CHECK(lab.run_to(50ms));
  GENERATE(false, true) ? lab.python.end() : void(lab.clock.is_interrupted = true);
  CHECK_FALSE(lab.run_to(1h));
  CHECK(lab.recorder->profile().recording.seconds < 0.06);
  CHECK(tally_in(lab.recorder->profile(), "main").samples == 50);
  CHECK_FALSE(lab.recorder->failure());
}

TEST_CASE("a call's samples get its length, also if it outlasts their wait or a period") {
  RecorderLab lab;
  lab.options.timed_functions = {"handle"};
  const Address handle = lab.python.add_code("handle");
  lab.python.give_gil(lab.main_thread());
  lab.start();
  const auto call_between = [&](Duration from, Duration until, bool ends) {
    lab.run_to(from);
    lab.python.call(lab.main_thread(), handle);
    lab.run_to(until);
    if (ends) lab.python.return_from(lab.main_thread());
  };
  call_between(10ms, 40ms, true);
  call_between(50ms, 3050ms, true);
  call_between(3060ms, 3160ms, false);
  const auto milliseconds_by_length = [](const Profile& profile) {
    std::map<std::string_view, long> found;
    profile.for_each([&](SampleKey key, Tally tally) {
      found[profile.tags.value_of(key.tags, "duration.focus.handle")] += std::lround(tally.weight / 1e6);
    });
    return found;
  };
  using Expected = std::map<std::string_view, long>;
  const Profile first = lab.recorder->end_period().named();
  CHECK(milliseconds_by_length(first) == Expected{{"", 30}, {"30ms", 30}, {"3000ms", 3000}, {"100ms", 100}});
  REQUIRE(first.calls.all().size() == 3);
  CHECK((first.calls.all()[1].start == 50ms && !first.calls.all()[1].is_cut && first.calls.all()[2].is_cut));

  lab.run_to(3260ms);
  CHECK(milliseconds_by_length(lab.recorder->take().named()) == Expected{{"200ms", 100}});
}

TEST_CASE("a steady tick allocates nothing") {
  RecorderLab lab;
  lab.python.call(lab.python.add_thread(), lab.python.add_code("worker"));
  lab.python.give_gil(lab.main_thread());
  const Address callee = lab.python.add_code("callee");
  lab.options.mode = GENERATE(Mode::Wall, Mode::Gil, Mode::Cpu);
  lab.options.rate = 10'000;
  lab.python.on_cpu = {100};
  // The timeline grows when a stack changes, up to its limit.
  const bool is_moving = GENERATE(false, true);
  lab.options.keep_timeline = !is_moving;
  lab.clock.on_wake = [&] {
    if (!is_moving) return;
    FakeThread& thread = lab.main_thread();
    thread.frames.size() == 1 ? void(lab.python.call(thread, callee)) : lab.python.return_from(thread);
  };
  lab.start();
  // The names of the threads are read again every 250 ms, which does allocate, and the timeline's 2,048 slots double.
  lab.run_to(260ms);

  const std::uint64_t before = allocations();
  lab.run_to(400ms);
  const std::uint64_t after = allocations();
  CHECK(after - before == 0);
  CHECK(lab.recorder->profile().recording.ticks == 4000);
  CHECK((tally_in(lab.recorder->copy_so_far(), "callee").samples > 1000) == is_moving);
  CHECK(allocations() > after);
}

}  // namespace pystack::test
