#include "catch.h"
#include "fixtures/profiles.h"
#include "output/dump_json.h"
#include "output/dump_text.h"
#include "output/json_string.h"
#include "output/summary.h"

namespace pystack::test {
namespace {

std::string written(void (*write)(std::span<const Dump>, std::ostream&)) {
  const DumpedFrame recursive{FrameKind::Python, "fib", "app.py", {4, 4, 8, 12}};
  DumpedThread thread{11, "a\x1b", 2, true, true, {{FrameKind::Marker, "<GC>", {}, {}}}, "it broke"};
  thread.frames.insert(thread.frames.end(), write == write_dump_text ? 5 : 1, recursive);
  thread.frames.push_back({FrameKind::Python, "f", "app.py", {}});
  const Dump dump{10, "python app.py", "3.14.8", false, {thread, {12, std::nullopt, 0, false, false, {}, {}}}, {}};
  std::ostringstream out;
  write({&dump, 1}, out);
  return out.str();
}

}  // namespace

TEST_CASE("a name cannot break a collapsed line") {
  Profile profile;
  profile.add(kAnyThread, stack_of(profile, {{"a;b\nc", kNoLine}}), 2);
  CHECK(collapsed(profile) == "a\\x3bb\\x0ac (app.py:0) 2\n");
}

TEST_CASE("stacks that read alike share a collapsed line") {
  Profile profile;
  for (const int first_line : {1, 2}) {
    const FunctionId function = profile.stacks.intern(Function{FrameKind::Python, "<lambda>", "app.py", first_line});
    profile.add(kAnyThread, profile.stacks.push(kEmptyStack, profile.stacks.intern(Frame{function, 2})), 3);
  }
  CHECK(collapsed(profile) == "<lambda> (app.py:2) 6\n");
}

TEST_CASE("the summary gives shares, the rate and every loss") {
  Profile profile;
  profile.add(kAnyThread, stack_of(profile, {{"main", 2}, {"work", 5}}), 1500);
  profile.add(kAnyThread, stack_of(profile, {{"main", 3}}), 500);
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
  CHECK(written(write_dump_text) == R"(Process 10: python app.py (CPython 3.14.8)

Thread 11 "a\x1b" in interpreter 2, running, holds the GIL (most recent call last):
  <GC>
  File "app.py", line 4, in fib
  File "app.py", line 4, in fib
  File "app.py", line 4, in fib
  [Previous line repeated 2 more times]
  File "app.py", in f
  [it broke]

Thread 12, blocked:
  [no Python frames]
)");
}

TEST_CASE("a dump as JSON") {
  CHECK(written(write_dump_json) ==
        "{\"schema\": 1, \"processes\": [\n"
        R"( {"pid": 10, "command": "python app.py", "python": "3.14.8", "free_threaded": false, "warnings": [], )"
        "\"threads\": [\n"
        R"(  {"tid": 11, "name": "a\u001b", "interpreter": 2, "state": "running", "holds_gil": true, )"
        R"("error": "it broke", "frames": [{"kind": "marker", "function": "<GC>"}, )"
        R"({"kind": "python", "function": "fib", "file": "app.py", "line": 4, "end_line": 4, "column": 8, )"
        R"("end_column": 12}, {"kind": "python", "function": "f", "file": "app.py", "line": null, "end_line": null, )"
        "\"column\": null, \"end_column\": null}]}, \n"
        R"(  {"tid": 12, "name": null, "interpreter": 0, "state": "blocked", "holds_gil": false, "frames": []}]}]})"
        "\n");
}

}  // namespace pystack::test
