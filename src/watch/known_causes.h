#pragma once

#include <map>
#include <set>
#include <string>

#include "dump/diagnosis/verdict.h"
#include "watch/trigger.h"

namespace pystack::watch {

// What the verdict for this trigger is to explain first.
Focus focus_of(const Trigger& trigger, const WaitNetwork& network);

// Sees to it that one cause gives one incident.
class KnownCauses {
 public:
  // A cause is new again once it has not been seen for `memory`.
  explicit KnownCauses(Duration memory) : memory_(memory) {}

  // Also notes the cause. The network is of the incident's dumps, and the verdict is on that.
  bool is_new(const Trigger& trigger, const WaitNetwork& network, const Verdict& verdict, Instant now);

 private:
  bool is_new(const std::string& cause, Instant now);
  bool is_new_death(const Trigger& trigger, const WaitNetwork& network, Instant now);

  bool is_new_hang(const Trigger& trigger, const WaitNetwork& network, const Verdict& verdict, Instant now);

  struct Death {
    Instant time;
    Pid pid, parent;
    std::optional<int> signal;
  };

  Duration memory_;
  std::map<std::string, Instant> last_seen_;
  std::set<std::pair<Pid, std::string>> hung_;  // A hang lasts for as long as its process.
  std::vector<Death> deaths_;                   // Of the last moments.
};

}  // namespace pystack::watch
