#pragma once

#include <set>
#include <string>
#include <vector>

#include "dump/diagnosis/wait_graph.h"

namespace pystack {

// One line of the verdict, about some threads or tasks. It is turned into text only after equal statements from all
// processes have been merged into it.
struct Statement {
  enum class Form : std::uint8_t {
    Text,         // Only the text in `opening`.
    Doing,        // "4 threads wait for a lock held by worker-1, at …"
    Place,        // "4 tasks, at …"
    BlockedLoop,  // "The event loop of MainThread is blocked: ", and then as `Doing`.
    BusyLoop,
  };

  Form form;
  std::string opening;
  std::vector<Member> members = {};
  std::string place = {};  // If not empty, it replaces the place of the members' `most_relevant_frame`.
  std::string closing = {};

  [[nodiscard]] std::string text() const;
};

// A possible reason for a hang.
struct Finding {
  // Ordered from most to least severe.
  enum class Kind : std::uint8_t {
    Signal,
    Stopped,
    Deadlock,
    Abandoned,
    OddRank,
    TimedCycle,
    Stuck,
    Uninterruptible,
    BlockedLoop,
    Contention,
    Outlier,
    Activity
  };

  Kind kind = Kind::Activity;
  std::vector<Statement> lines;    // The first is the headline, and makes sense without the rest.
  std::string key;                 // Findings with equal keys are merged, line by line.
  std::size_t weight = 1;          // How many threads and tasks it is about.
  std::vector<Member> about = {};  // The headline names their processes.
};

// Those within one process. Of the members in `reported`, only their cycles are reported again.
std::vector<Finding> findings_in(const WaitGraph& graph, const std::set<Member>& reported);

}  // namespace pystack
