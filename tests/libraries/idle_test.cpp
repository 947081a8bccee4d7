#include "libraries/idle.h"

#include "catch.h"

namespace pystack {
namespace {

TEST_CASE("A blocking function of the standard library is known with or without its class", "[idle]") {
  CHECK(blocking_in({"Condition.wait", "/usr/lib/python3.12/threading.py"}) == Blocking::Other);
  CHECK(blocking_in({"wait", "/usr/lib/python3.8/threading.py"}) == Blocking::Other);
  CHECK(blocking_in({"Thread.join", "/usr/lib/python3.13t/threading.py"}) == Blocking::Join);
  CHECK(blocking_in({"_worker", R"(C:\Python312\Lib\concurrent\futures\thread.py)"}) == Blocking::Other);
  CHECK(blocking_in({"select", "selectors.py"}) == Blocking::Other);
}

TEST_CASE("A namesake of a blocking function does not block", "[idle]") {
  CHECK(blocking_in({"wait", "/srv/app/threading.py"}) == Blocking::None);
  CHECK(blocking_in({"wait", "/venv/lib/python3.12/site-packages/gevent/threading.py"}) == Blocking::None);
  CHECK(blocking_in({"wait", "/usr/lib/python3.12/selectors.py"}) == Blocking::None);
  CHECK(blocking_in({"Thread.rejoin", "/usr/lib/python3.12/threading.py"}) == Blocking::None);
  CHECK(blocking_in({"", ""}) == Blocking::None);
}

TEST_CASE("Only a pool's own loop fetches a job from a queue", "[idle]") {
  const NamedFunction get{"SimpleQueue.get", "/usr/lib/python3.12/multiprocessing/queues.py"};
  const NamedFunction loop{"worker", "/usr/lib/python3.12/multiprocessing/pool.py"};
  CHECK(fetches_pool_job(loop, get));
  CHECK(fetches_pool_job({"_process_worker", "/usr/lib/python3.12/concurrent/futures/process.py"}, get));
  CHECK_FALSE(fetches_pool_job({"worker", "/srv/app.py"}, get));
  CHECK_FALSE(fetches_pool_job(loop, {"run", "/usr/lib/python3.12/subprocess.py"}));
}

TEST_CASE("A line only sleeps if nothing else in it can take time", "[idle]") {
  for (const char* line : {"time.sleep(1)", "\t sleep(self.delay * 2)  # poll (slowly)", "signal.pause()",
                           "while True: time.sleep(0.5)", "  while 1:sleep(1) "}) {
    CAPTURE(line);
    CHECK(only_sleeps(line));
  }
  for (const char* line : {"", "sleep(", "time.sleep(work())", "sleep(1); work()", "work(); sleep(1)", "asleep(1)",
                           "while work(): sleep(1)", "while job.busy: sleep(1)", "while True:", "while "}) {
    CAPTURE(line);
    CHECK_FALSE(only_sleeps(line));
  }
}

}  // namespace
}  // namespace pystack
