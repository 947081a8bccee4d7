#include <sstream>

#include "catch.h"
#include "dump/render/dump_json.h"
#include "dump/render/dump_text.h"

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

TEST_CASE("a dump as text reads like a traceback") {
  Dump dump = small_dump(5);
  dump.sources["app.py"][4] = "\t  return fib(n - 1) ";
  const WaitNetwork network({&dump, 1});
  std::ostringstream out;
  write_dump_text(network, verdict_on(network), {}, out);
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
  const WaitNetwork network({&dump, 1});
  std::ostringstream out;
  write_dump_json(network, verdict_on(network), out);
  CHECK(
      out.str() ==
      R"({"schema":1,"verdict":{"status":"healthy","lines":["a\\x1b runs, at app.py in f"]},"deadlocks":[],"processes":[)"
      "\n"
      R"({"pid":10,"host":null,"time":null,)"
      R"("command":"python app.py","python":"3.14.8","free_threaded":false,"signal":null,"warnings":[],)"
      R"("deadlocks":[],"task_deadlocks":[],"threads":[)"
      "\n"
      R"({"tid":11,"name":"a\u001B","interpreter":2,"holds_gil":true,"stuck_for":null,"state":"running",)"
      R"("progress":null,"never_wakes":false,"waits_for":null,)"
      R"("error":"it broke","frames":[{"kind":"marker","function":"<GC>"},)"
      R"({"kind":"python","function":"fib","file":"app.py","line":4,"end_line":4,"column":8,"end_column":12},)"
      R"({"kind":"python","function":"f","file":"app.py","line":null,"end_line":null,"column":null,)"
      R"("end_column":null}]},)"
      "\n"
      R"({"tid":12,"name":null,"interpreter":0,"holds_gil":false,"stuck_for":null,"state":"blocked",)"
      R"("progress":null,"never_wakes":false,)"
      R"("waits_for":{"kind":"sleep","object":null,"held_by":null,"held_by_pid":null,)"
      R"("held_by_task":null,"evidence":null,)"
      R"("timed":false,"detail":"in a sleep"},"frames":[]}],"tasks":[],"semaphores":[]}]})"
      "\n");
}

}  // namespace pystack::test
