#include "watch/known_causes.h"

#include <fmt/format.h>

#include <algorithm>
#include <csignal>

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
  // A crash has a cause of its own, whoever has just ended.
  const bool is_orderly = !death.signal || death.signal == SIGTERM;
  const bool has_stack = graph.size() > 0;
  const bool follows = std::ranges::any_of(deaths_, [&](const Death& earlier) {
    const bool is_kin = !has_stack || earlier.pid == death.parent || earlier.parent == death.pid;
    return (is_kin && is_orderly) || (death.signal && earlier.signal == death.signal && now - earlier.time < kTogether);
  });
  deaths_.push_back(death);
  std::string cause =
      fmt::format("{} {} {}", trigger.ending.status.value_or(-1), death.signal.value_or(-1), graph.dump().command_line);
  const Frames frames = has_stack ? *graph.activity(trigger.culprit).frames : Frames();
  const auto is_own = [](const DumpedFrame& frame) { return !is_in_library(frame.file); };
  const bool has_own = std::ranges::any_of(frames, is_own);
  for (const DumpedFrame& frame : frames) {
    if (!has_own || is_own(frame)) cause += fmt::format("\n{} {}", frame.file, frame.function);
  }
  return is_new(cause, now) && !follows;
}

// One hang may be several findings, and so each that the verdict has becomes known.
bool KnownCauses::is_new_hang(const Trigger& trigger, const WaitNetwork& network, const Verdict& verdict, Instant now) {
  if (hung_.size() > kMaxHung) hung_.clear();
  bool has_new = false;
  for (const std::string& hang : verdict.hangs) {
    if (!hung_.contains({trigger.pid, hang}) && is_new(hang, now)) has_new = true;
    for (const WaitGraph& graph : network.all()) hung_.emplace(graph.dump().pid, hang);
  }
  return has_new;
}

bool KnownCauses::is_new(const Trigger& trigger, const WaitNetwork& network, const Verdict& verdict, Instant now) {
  using Reason = Trigger::Reason;
  if (trigger.reason == Reason::Death) return is_new_death(trigger, network, now);
  if (trigger.reason == Reason::Asked || network.named().empty()) return true;
  // Each fork of a large process is as large.
  if (trigger.reason == Reason::Memory) return is_new("memory " + network.all()[0].dump().command_line, now);
  const std::optional<Member> stuck = focus_of(trigger, network).member;
  if (trigger.reason == Reason::Hung || (stuck && network.never_wakes(*stuck)))
    return is_new_hang(trigger, network, verdict, now);
  return is_new(!verdict.cause.empty() ? verdict.cause : trigger.what, now);
}

Focus focus_of(const Trigger& trigger, const WaitNetwork& network) {
  for (const WaitGraph& graph : network.named()) {
    for (Actor actor = 0; actor < graph.size(); ++actor) {
      const DumpedTask* task = graph.task(actor);
      const bool is_it = task != nullptr ? task->id == trigger.task : graph.dump().threads[actor].tid == trigger.tid;
      if (is_it && trigger.reason == Trigger::Reason::Stuck) return {.member = Member{&graph, actor}};
    }
  }
  return {trigger.hang};
}

}  // namespace pystack::watch
