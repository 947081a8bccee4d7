// Which processes a recording samples. The Follower is driven by its owner, the Recorder.
#include "catch.h"
#include "record/recorder_lab.h"

namespace pystack::test {

using namespace std::chrono_literals;

TEST_CASE("children are sampled from their start to their end, or reported as left out") {
  RecorderLab lab;
  const bool follows = lab.options.subprocesses = GENERATE(false, true);
  lab.start();
  lab.run_to(100ms);
  FakeProcess& child = lab.add_python(200, "child", RecorderLab::kPid);
  lab.add_python(300, "grandchild", 200);
  lab.add_python(400, "stranger");
  lab.run_to(200ms);
  child.end();
  lab.run_to(300ms);

  const Profile& profile = lab.recorder->profile();
  CHECK(milliseconds_in(profile, "main") == Approx(300));
  CHECK(milliseconds_in(profile, "child") == Approx(follows ? 100 : 0).margin(2));
  CHECK(milliseconds_in(profile, "grandchild") == Approx(follows ? 200 : 0).margin(2));
  CHECK(tally_in(profile, "stranger").empty());
  CHECK(profile.recording.processes == (follows ? 3 : 1));
  CHECK(profile.recording.children_left_out == !follows);
}

TEST_CASE("the first Python under a launcher stands in for it") {
  RecorderLab lab;
  lab.python.refusal = ErrorKind::NotPython;
  lab.make().follow_launched(RecorderLab::kPid, "run.sh");
  lab.run_to(100ms);
  CHECK(lab.recorder->is_waiting());
  CHECK(lab.python.attaches == 1);  // It is not searched again while it runs the same program.

  FakeProcess& first = lab.add_python(200, "first", RecorderLab::kPid);
  lab.run_to(150ms);
  lab.add_python(300, "second", RecorderLab::kPid);
  lab.run_to(200ms);
  first.end();
  lab.run_to(300ms);
  CHECK(milliseconds_in(lab.recorder->profile(), "first") == Approx(100).margin(2));
  CHECK(milliseconds_in(lab.recorder->profile(), "second") == Approx(100).margin(3));
  CHECK(lab.recorder->profile().recording.subject == "run.sh");
}

TEST_CASE("a process is attached again after an exec") {
  RecorderLab lab;
  lab.start();
  lab.run_to(100ms);
  ++lab.python.image;
  lab.python.refusal = ErrorKind::NotRunning;
  lab.run_to(150ms);
  lab.python.refusal.reset();
  CHECK(lab.run_to(250ms));
  CHECK(milliseconds_in(lab.recorder->profile(), "main") == Approx(200).margin(2));
  CHECK(lab.recorder->profile().recording.processes == 1);
}

TEST_CASE("a child that cannot be read is counted until the end of its period") {
  RecorderLab lab;
  lab.options.subprocesses = true;
  lab.start();
  FakeProcess& child = lab.add_python(200, "child", RecorderLab::kPid);
  child.refusal = ErrorKind::Denied;
  lab.run_to(10ms);
  child.end();
  lab.run_to(20ms);
  CHECK(lab.recorder->end_period().profile.recording.unread_processes == 1);
  lab.run_to(30ms);
  CHECK(lab.recorder->end_period().profile.recording.unread_processes == 0);
  CHECK(lab.recorder->failure().value().kind == ErrorKind::Denied);
}

TEST_CASE("a child that ends before its Python runs is counted once, and one that is not Python is not") {
  RecorderLab lab;
  lab.options.subprocesses = true;
  lab.start();
  lab.add_python(200, "starting", RecorderLab::kPid).refusal = ErrorKind::NotRunning;
  lab.add_python(300, "shell", RecorderLab::kPid).refusal = ErrorKind::NotPython;
  lab.add_python(400, "sampled", RecorderLab::kPid);
  lab.run_to(10ms);
  for (const Pid pid : {200, 300, 400}) lab.processes.at(pid).end();
  lab.run_to(20ms);
  CHECK(lab.recorder->end_period().profile.recording.brief_processes == 1);
  lab.run_to(30ms);
  CHECK(lab.recorder->end_period().profile.recording.brief_processes == 0);
}

TEST_CASE("a process that has had no CPU is not read, and keeps its samples") {
  RecorderLab lab;
  lab.options.subprocesses = true;
  FakeTarget& target = lab.python.target;
  std::optional<std::uint64_t>& run_counter = target.run_counters[Target::kAllThreads] = 1;
  lab.start();
  lab.run_to(300ms);  // The names of threads have been read once more.
  const int reads = target.reads;
  lab.run_to(500ms);
  CHECK(target.reads == reads);

  lab.python.call(lab.main_thread(), lab.python.add_code("woken"));
  run_counter = 2;
  lab.run_to(600ms);
  CHECK(tally_in(lab.recorder->profile(), "main").samples == 500);
  CHECK(tally_in(lab.recorder->profile(), "woken").samples == 100);
  CHECK(milliseconds_in(lab.recorder->profile(), "woken") == Approx(100));

  // A watch would only slow a busy process down.
  CHECK(target.watches == 1);
  run_counter.reset();
  lab.run_to(900ms);
  CHECK(target.watches == 0);
}

TEST_CASE("a recording that is over cannot be resumed") {
  RecorderLab lab;
  lab.options.mode = Mode::Cpu;
  lab.start();
  lab.clock.is_interrupted = true;
  CHECK_FALSE(lab.run_to(10ms));
  lab.clock.is_interrupted = false;
  CHECK_FALSE(lab.run_to(20ms));
  CHECK(lab.recorder->profile().recording.ticks == 0);
}

TEST_CASE("a command without Python is a failure, unless it was too brief to tell") {
  RecorderLab lab;
  lab.python.refusal = ErrorKind::NotPython;
  lab.make().follow_launched(RecorderLab::kPid, "sleep");
  const Duration life = GENERATE(as<Duration>(), 50ms, 1s);
  lab.run_to(life);
  CHECK_FALSE(lab.recorder->failure());
  lab.python.end();
  CHECK_FALSE(lab.run_to(1h));
  CHECK(lab.recorder->failure().has_value() == (life == 1s));
}

TEST_CASE("a running process must be Python, unless its children are followed") {
  RecorderLab lab;
  lab.options.subprocesses = GENERATE(false, true);
  lab.python.refusal = GENERATE(ErrorKind::NotPython, ErrorKind::Denied);
  const bool is_followed = lab.make().follow_running(RecorderLab::kPid).has_value();
  CHECK(is_followed == (lab.options.subprocesses && lab.python.refusal == ErrorKind::NotPython));
}

}  // namespace pystack::test
