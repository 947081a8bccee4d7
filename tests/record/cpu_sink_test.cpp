// Under `--mode cpu`, the weights add up to what the kernel charged.
#include "catch.h"
#include "record/recorder_lab.h"

namespace pystack::test {
namespace {

using namespace std::chrono_literals;

// Charges each thread its share of the time that passes.
struct CpuLab : RecorderLab {
  explicit CpuLab(std::map<Pid, double> first_shares) : shares(std::move(first_shares)) {
    python.call(python.add_thread(), python.add_code("worker"));
    options.mode = Mode::Cpu;
    options.duration = 2s;
    clock.on_wake = [this] { charge(); };
    charge();
  }

  void charge() {
    const Duration passed = clock.now() - std::exchange(charged_at, clock.now());
    for (const auto& [tid, share] : shares) python.charged[tid] += std::chrono::round<Duration>(passed * share);
  }

  Profile finish() {
    run_to(1h);
    return recorder->take().named();
  }

  std::map<Pid, double> shares;
  Instant charged_at = clock.now();
};

}  // namespace

TEST_CASE("threads that share a CPU each get what they were charged") {
  CpuLab lab({{100, 0.75}, {101, 0.25}});
  lab.python.on_cpu = {100, 101};
  lab.start();
  const Profile profile = lab.finish();
  CHECK(milliseconds_in(profile, "main") == Approx(1500).margin(1));
  CHECK(milliseconds_in(profile, "worker") == Approx(500).margin(1));
}

TEST_CASE("a thread's CPU time goes to the stacks at which it was on a CPU") {
  CpuLab lab({{100, 0}, {101, 0}});
  lab.start();
  lab.run_to(1s);
  lab.python.give_gil(lab.main_thread());
  lab.python.call(lab.main_thread(), lab.python.add_code("compute"));
  lab.shares[100] = 1;
  lab.python.on_cpu = {100};
  const Profile profile = lab.finish();
  CHECK(milliseconds_in(profile, "compute") == Approx(1000).margin(1));
  CHECK(profile.total().weight / 1e6 == Approx(1000).margin(1));
}

TEST_CASE("CPU time that no sample found stands under a marker") {
  CpuLab lab({{100, 0.1}, {101, 0}, {555, 0.5}});
  lab.start();
  lab.run_to(1s);
  lab.python.charged_to_ended = 300ms;
  const Profile profile = lab.finish();
  CHECK(milliseconds_in(profile, "<threads without Python>") == Approx(1000).margin(1));
  CHECK(milliseconds_in(profile, "<not sampled>") == Approx(200 + 300).margin(1));
  CHECK(profile.total().samples == 0);
}

TEST_CASE("what the kernel charged during a hole is nobody's") {
  CpuLab lab({{100, 1}, {101, 0}});
  lab.python.on_cpu = {100};
  lab.start();
  lab.run_to(300ms);
  lab.clock.time += 1500ms;
  const Profile profile = lab.finish();
  CHECK(profile.recording.holes == 1);
  CHECK(profile.total().weight / 1e6 == Approx(500).margin(3));
}

TEST_CASE("after a hole the kernel's figures count again") {
  CpuLab lab({{100, 1}, {101, 0}});
  lab.python.on_cpu = {100};
  lab.options.duration = 4s;
  lab.start();
  lab.run_to(500ms);
  lab.clock.time += 1500ms;
  lab.charge();
  lab.shares[100] = 0.25;
  CHECK(milliseconds_in(lab.finish(), "main") == Approx(500 + 2000 * 0.25).margin(3));
}

TEST_CASE("CPU time counts from the end of the delay to the end, however few the ticks are") {
  CpuLab lab({{100, 1}, {101, 0}});
  lab.options.rate = 1;
  lab.options.delay = GENERATE(as<Duration>(), 0s, 700ms);
  if (GENERATE(false, true)) lab.python.on_cpu = {100};
  lab.start();
  lab.run_to(1999ms);
  lab.recorder->copy_so_far();
  CHECK(lab.finish().total().weight / 1e6 == Approx(2000).margin(1));
}

TEST_CASE("a child's CPU time counts from its start, if that is within the recording") {
  CpuLab lab({{100, 0}, {101, 0}});
  lab.options.subprocesses = true;
  lab.add_python(200, "old", RecorderLab::kPid).charged[100] = 5s;
  lab.start();
  lab.run_to(1s);
  FakeProcess& child = lab.add_python(300, "new", RecorderLab::kPid);
  child.charged[100] = 8ms;
  lab.run_to(1500ms);
  ++child.image;
  const Profile profile = lab.finish();
  CHECK(profile.total().weight / 1e6 == Approx(8));
  CHECK(child.attaches == 2);
}

TEST_CASE("where the system gives no CPU times, a running thread's samples keep their weights") {
  CpuLab lab({});
  lab.python.on_cpu = {101};
  lab.start();
  const Profile profile = lab.finish();
  CHECK(milliseconds_in(profile, "worker") == Approx(2000));
  CHECK(tally_in(profile, "main").empty());
}

}  // namespace pystack::test
