#pragma once

#include <string>
#include <vector>

#include "diagnosis/wait_graph.h"

namespace pystack {

// Something about one process that may be why it hangs.
struct Finding {
  // The gravest first.
  enum class Kind : std::uint8_t {
    Signal,
    Deadlock,
    TimedCycle,
    Uninterruptible,
    BlockedLoop,
    Contention,
    Oddity,
    Activity
  };

  Kind kind;
  std::vector<std::string> lines;  // The first stands alone.
  std::string key;                 // The same for the same finding in another process.
  std::size_t weight = 1;          // How many threads and tasks it is about.
};

std::vector<Finding> findings_in(const WaitGraph& graph);

// Tells apart what threads or tasks do, but not to which objects.
std::string activity_key(const WaitGraph& graph, Actor actor);

}  // namespace pystack
