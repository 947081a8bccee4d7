#include <nlohmann/json.hpp>

#include "base/json_string.h"
#include "catch.h"
#include "dump/render/dump_json.h"
#include "dump/render/dump_text.h"
#include "fixtures/profiles.h"
#include "formats/text/summary.h"

namespace pystack::test {
namespace {

Dump small_dump(std::size_t repeats) {
  Frames frames{{FrameKind::Marker, "<GC>", {}, {}}};
  frames.insert(frames.end(), repeats, {FrameKind::Python, "fib", "app.py", {4, 4, 8, 12}});
  frames.push_back({FrameKind::Python, "f", "app.py", {}});
  const DumpedThread busy{{std::make_shared<Frames>(frames), "it broke", true}, 11, "a\x1b", 2, true};
  const DumpedThread asleep{
      {std::make_shared<Frames>(), "", false, DumpedWait{WaitKind::Sleep, "in a sleep"}}, 12, std::nullopt};
  return {10, "python app.py", "3.14.8", false, {busy, asleep}, {}};
}

}  // namespace

TEST_CASE("a name cannot break a collapsed line") {
  Profile profile;
  add_samples(profile, {kNoTags, stack_of(profile, {{"a;b\nc", kNoLine}})}, 2);
  CHECK(collapsed(profile) == "a\\x3bb\\x0ac (app.py:0) 2\n");
}

TEST_CASE("stacks that read alike share a collapsed line") {
  Profile profile;
  for (const int first_line : {1, 2}) {
    const FunctionId function = profile.stacks.intern(Function{FrameKind::Python, "<lambda>", "app.py", first_line});
    add_samples(profile, {kNoTags, profile.stacks.push(kEmptyStack, profile.stacks.intern(Frame{function, 2}))}, 3);
  }
  CHECK(collapsed(profile) == "<lambda> (app.py:2) 6\n");
}

TEST_CASE("a rate too large for an integer is shown as the largest that is kept") {
  Profile profile;
  profile.recording.rate = 1e300;
  CHECK(describe_recording(profile) ==
        "0 samples in 0.00 s of wall time, at 0 Hz of the 1,000,000,000,000,000,000 Hz asked for");
}

TEST_CASE("the summary gives shares, the rate and every loss") {
  Profile profile;
  add_samples(profile, {kNoTags, stack_of(profile, {{"main", 2}, {"work", 5}})}, 1500);
  add_samples(profile, {kNoTags, stack_of(profile, {{"main", 3}})}, 500);
  profile.recording.rate = 1000;
  profile.recording.seconds = 2.5;
  profile.recording.ticks = 2000;
  const std::string opening =
      "   own   total  function\n"
      " 75.0%   75.0%  work (app.py:1)\n"
      " 25.0%  100.0%  main (app.py:1)\n"
      "2,000 samples in 2.50 s of wall time, at 800 Hz of the 1,000 Hz asked for\n";
  CHECK(summarize(profile) == opening + "No samples were lost.\n");
  profile.recording.missed_ticks = 500;
  profile.recording.lost = 3;
  CHECK(summarize(profile) == opening +
                                  "Ticks missed (20.0%), because the sampler could not run in time: 500\n"
                                  "Samples lost, because the thread could not be read: 3\n");
}

TEST_CASE("JSON strings are ASCII, and keep lone surrogates") {
  CHECK(json_string("é\"\n🐍\xed\xb3\xbf!") == R"("\u00e9\"\n\ud83d\udc0d\udcff!")");
}

TEST_CASE("a dump as text reads like a traceback") {
  Dump dump = small_dump(5);
  dump.sources["app.py"][4] = "\t  return fib(n - 1) ";
  const WaitGraph graph(dump);
  std::ostringstream out;
  write_dump_text({&graph, 1}, {}, out);
  CHECK(out.str() == R"(a\x1b runs, at app.py in f

Process 10: python app.py (CPython 3.14.8)

Thread 11 "a\x1b" in interpreter 2, runs, with the GIL:
  <GC>
  File "app.py", line 4, in fib
    return fib(n - 1)
  File "app.py", line 4, in fib
    return fib(n - 1)
  File "app.py", line 4, in fib
    return fib(n - 1)
  [Previous line repeated 2 more times]
  File "app.py", in f
  [it broke]

Thread 12, waits in a sleep:
  [no Python frames]
)");
}

TEST_CASE("a dump as JSON") {
  const Dump dump = small_dump(1);
  const WaitGraph graph(dump);
  std::ostringstream out;
  write_dump_json({&graph, 1}, out);
  CHECK(nlohmann::json::parse(out.str()) == nlohmann::json::parse(R"({"schema": 1, "processes": [
    {"pid": 10, "command": "python app.py", "python": "3.14.8", "free_threaded": false, "signal": null, "warnings": [],
     "deadlocks": [], "task_deadlocks": [], "tasks": [], "semaphores": [], "threads": [
      {"tid": 11, "name": "a\u001b", "interpreter": 2, "state": "running", "holds_gil": true, "waits_for": null,
       "error": "it broke", "frames": [
        {"kind": "marker", "function": "<GC>"},
        {"kind": "python", "function": "fib", "file": "app.py", "line": 4, "end_line": 4, "column": 8, "end_column": 12},
        {"kind": "python", "function": "f", "file": "app.py", "line": null, "end_line": null, "column": null,
         "end_column": null}]},
      {"tid": 12, "name": null, "interpreter": 0, "state": "blocked", "holds_gil": false, "frames": [],
       "waits_for": {"kind": "sleep", "object": null, "held_by": null, "held_by_task": null, "evidence": null,
                     "timed": false, "detail": "in a sleep"}}]}]})"));
}

}  // namespace pystack::test
