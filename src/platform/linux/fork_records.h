#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "platform/linux/perf_event.h"
#include "target/host.h"

namespace pystack::platform {

// The kernel's records of the forks that chosen processes make. Unlike /proc, they also show a child that has ended.
class ForkRecords {
 public:
  // Watches the threads that the process has now. Calls for one process in quick succession count as one.
  void watch(Pid parent);

  // Appends the forks since the last call.
  void take(std::vector<ProcessTree::Birth>& births);

  // To be told that some process or thread has come and gone, and that /proc never showed whose it was.
  void note_unknown_id();

  // Set once such an id may have been the child of a process that could not be watched.
  [[nodiscard]] const std::optional<std::string>& warning() const { return warning_; }

 private:
  bool watch_thread(Pid tid);

  std::map<Pid, std::unique_ptr<PerfRing>> rings_;  // By thread.
  std::map<Pid, Instant> next_listings_;            // By process.
  std::map<Pid, std::uint64_t> unwatched_;          // With their `StatField::FaultsOfChildren` at the time.
  std::optional<std::string> warning_;
};

}  // namespace pystack::platform
