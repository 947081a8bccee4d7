#include "dump/diagnosis/wait_network.h"

#include <algorithm>
#include <random>

#include "catch.h"

namespace pystack {
namespace {

constexpr Pid kFirstPid = 10;

// Each thread runs, waits for a lock whose owner is a thread of its process, or waits for a pipe to some processes.
std::vector<Dump> random_dumps(unsigned seed) {
  std::mt19937 random(seed);
  std::vector<Dump> dumps(1 + random() % 4);
  for (std::size_t process = 0; process < dumps.size(); ++process) {
    Dump& dump = dumps[process];
    dump.pid = kFirstPid + static_cast<Pid>(process);
    dump.may_wake_itself = random() % 8 == 0;
    dump.threads.resize(1 + random() % 3);
    for (std::size_t index = 0; index < dump.threads.size(); ++index) {
      DumpedThread& thread = dump.threads[index];
      thread.frames = std::make_shared<Frames>();
      thread.ident = 100 + index;
      thread.running = random() % 10 == 0;
      if (thread.running) continue;
      DumpedWait& wait = thread.wait.emplace(DumpedWait{WaitKind::Io, "in read"});
      wait.is_timed = random() % 12 == 0;
      if (random() % 3 == 0) {
        wait.kind = WaitKind::Lock;
        wait.owner = 100 + random() % dump.threads.size();
      } else {
        // One more than there are, which is a process that could not be read.
        wait.peers = {Peers::Link::Pipe, {kFirstPid + static_cast<Pid>(random() % (4 * dumps.size() + 1) / 4)}, true};
      }
    }
  }
  return dumps;
}

// By the definition: goes round and round, and wakes whoever can be woken.
std::vector<std::vector<bool>> who_can_run(const std::vector<Dump>& dumps) {
  std::vector<std::vector<bool>> can_run(dumps.size());
  for (std::size_t process = 0; process < dumps.size(); ++process)
    can_run[process].resize(dumps[process].threads.size());
  const auto is_live = [&](std::size_t process) {
    return process >= dumps.size() || dumps[process].may_wake_itself || std::ranges::count(can_run[process], true) > 0;
  };
  for (std::size_t round = 0; round < 3 * dumps.size(); ++round) {
    for (std::size_t process = 0; process < dumps.size(); ++process) {
      for (std::size_t index = 0; index < can_run[process].size(); ++index) {
        const std::optional<DumpedWait>& wait = dumps[process].threads[index].wait;
        if (!wait || wait->is_timed) {
          can_run[process][index] = true;
        } else if (wait->kind == WaitKind::Lock) {
          can_run[process][index] = can_run[process][wait->owner - 100];
        } else {
          can_run[process][index] =
              is_live(process) || is_live(static_cast<std::size_t>(wait->peers.pids[0] - kFirstPid));
        }
      }
    }
  }
  return can_run;
}

}  // namespace

TEST_CASE("exactly those never wake whom nothing that can run could wake, and a cause is found for them") {
  const std::vector<Dump> dumps = random_dumps(GENERATE(range(0U, 500U)));
  const WaitNetwork network(dumps);
  const std::vector<std::vector<bool>> can_run = who_can_run(dumps);
  bool is_hung = false;
  bool has_cause = !network.abandoned().empty() || !network.further_deadlocks().empty();
  for (std::size_t process = 0; process < dumps.size(); ++process) {
    const WaitGraph& graph = network.all()[process];
    for (Actor actor = 0; actor < graph.size(); ++actor) {
      CHECK(network.never_wakes({&graph, actor}) != can_run[process][actor]);
      is_hung = is_hung || !can_run[process][actor];
      has_cause = has_cause || graph.is_deadlocked(actor);
    }
  }
  CHECK(has_cause == is_hung);
}

}  // namespace pystack
