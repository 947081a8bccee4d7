#include "watch/known_causes.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/source_path.h"

namespace pystack::watch {
namespace {

using namespace std::chrono_literals;

constexpr Duration kTogether = 300ms;
constexpr Duration kInConsequence = 2s;
constexpr std::size_t kMaxHung = 4096;

}  // namespace

bool KnownCauses::is_new(const std::string& cause, Instant now) {
  std::erase_if(last_seen_, [&](const auto& entry) { return now - entry.second > memory_; });
  return last_seen_.insert_or_assign(cause, now).second;
}

// One signal may end a whole group, and a process often ends because its parent or its child has.
bool KnownCauses::is_new_death(const Trigger& trigger, const WaitNetwork& network, Instant now) {
  const WaitGraph& graph = network.all()[0];
  const Death death{now, trigger.pid, graph.dump().parent, trigger.ending.signal};
  std::erase_if(deaths_, [&](const Death& earlier) { return now - earlier.time > kInConsequence; });
  const bool follows = std::ranges::any_of(deaths_, [&](const Death& earlier) {
    return earlier.pid == death.parent || earlier.parent == death.pid ||
           (death.signal && earlier.signal == death.signal && now - earlier.time < kTogether);
  });
  deaths_.push_back(death);
  std::string cause = fmt::format("{} {}", trigger.ending.status.value_or(-1), death.signal.value_or(-1));
  for (const DumpedFrame& frame : *graph.activity(trigger.culprit).frames) {
    if (!is_in_library(frame.file)) cause += fmt::format("\n{} {}", frame.file, frame.function);
  }
  return is_new(cause, now) && !follows;
}

bool KnownCauses::is_new(const Trigger& trigger, const WaitNetwork& network, const Verdict& verdict, Instant now) {
  using Reason = Trigger::Reason;
  if (trigger.reason == Reason::Death) return is_new_death(trigger, network, now);
  if (trigger.reason == Reason::Asked || trigger.reason == Reason::Memory) return true;
  const bool was_hung = hung_.contains({trigger.pid, verdict.cause});
  if (hung_.size() > kMaxHung) hung_.clear();
  for (const WaitGraph& graph : network.all()) {
    if (verdict.status == Verdict::Status::Hung) hung_.emplace(graph.dump().pid, verdict.cause);
  }
  return !was_hung && is_new(verdict.cause, now);
}

}  // namespace pystack::watch
