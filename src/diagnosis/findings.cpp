#include "diagnosis/findings.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/source_path.h"
#include "base/text.h"
#include "diagnosis/event_loop.h"
#include "diagnosis/phrases.h"

namespace pystack {
namespace {

using Kind = Finding::Kind;
using Group = std::vector<Actor>;

constexpr std::size_t kMaxMembersNamed = 4;
constexpr std::size_t kMaxActivities = 64;
constexpr int kMaxHoldersFollowed = 3;

class Finder {
 public:
  explicit Finder(const WaitGraph& graph) : graph_(graph), dump_(graph.dump()), told_(graph.size()) {}

  std::vector<Finding> run() && {
    find_signal();
    for (const Cycle& cycle : graph_.cycles()) add_cycle(cycle);
    find_uninterruptible();
    find_blocked_loops();
    find_stopped_loops();
    find_contention();
    find_activities();
    return std::move(findings_);
  }

 private:
  std::string sentence(std::span<const Actor> actors) {
    for (const Actor actor : actors) told_[actor] = true;
    return fmt::format("{} {}{}", name_or_count(graph_, actors), predicate_of(graph_, actors[0], actors.size() > 1),
                       place_of(graph_, actors[0]));
  }
  std::string sentence(Actor actor) { return sentence({&actor, 1}); }

  // By what they do and where, the largest group first.
  std::vector<Group> grouped(const Group& actors) {
    std::map<std::pair<const Frames*, int>, std::size_t> by_stack;
    std::map<std::string, std::size_t> by_key;
    std::vector<Group> groups;
    for (const Actor actor : actors) {
      const Activity& activity = graph_.activity(actor);
      const auto [entry, is_new] =
          by_stack.try_emplace({activity.frames.get(), activity.wait ? static_cast<int>(activity.wait->kind) : -1});
      if (is_new) entry->second = by_key.try_emplace(activity_key(graph_, actor), groups.size()).first->second;
      groups.resize(by_key.size());
      groups[entry->second].push_back(actor);
    }
    std::stable_sort(groups.begin(), groups.end(), [](const Group& a, const Group& b) { return a.size() > b.size(); });
    return groups;
  }

  void find_signal() {
    if (!dump_.signal) return;
    std::string text = fmt::format("Killed by {} in thread {}", dump_.signal->name, dump_.signal->tid);
    for (Actor actor = 0; actor < dump_.threads.size(); ++actor) {
      if (dump_.threads[actor].tid != dump_.signal->tid) continue;
      text = fmt::format("Killed by {} in {}{}", dump_.signal->name, name_of(graph_, actor), place_of(graph_, actor));
    }
    findings_.push_back({Kind::Signal, {text}, text});
  }

  void add_cycle(const Cycle& cycle) {
    Finding finding{cycle.is_timed ? Kind::TimedCycle : Kind::Deadlock,
                    {cycle.is_timed ? "Cycle of waits, until a time-out: " : "Deadlock: "},
                    "",
                    cycle.actors.size()};
    std::vector<std::string> keys;
    for (const Actor actor : cycle.actors) {
      told_[actor] = true;
      if (keys.size() == kMaxMembersNamed) continue;
      keys.push_back(activity_key(graph_, actor));
      finding.lines[0] += name_of(graph_, actor) + " → ";
      finding.lines.push_back(sentence(actor));
    }
    if (cycle.actors.size() > keys.size())
      finding.lines[0] += fmt::format("{} more → ", with_commas(cycle.actors.size() - keys.size()));
    finding.lines[0] += name_of(graph_, cycle.actors[0]);
    std::sort(keys.begin(), keys.end());
    finding.key = fmt::format("{}", fmt::join(keys, "\n"));
    findings_.push_back(std::move(finding));
  }

  void find_uninterruptible() {
    Group stuck;
    for (Actor actor = 0; actor < dump_.threads.size(); ++actor) {
      if (const auto& wait = dump_.threads[actor].wait; wait && wait->is_uninterruptible) stuck.push_back(actor);
    }
    for (const Group& group : grouped(stuck)) {
      findings_.push_back({Kind::Uninterruptible, {sentence(group)}, activity_key(graph_, group[0]), group.size()});
    }
  }

  static bool is_in_callback(const Frames& frames) {
    return std::any_of(frames.begin(), frames.end(),
                       [](const DumpedFrame& frame) { return runs_loop_callback(frame.function, frame.file); });
  }

  void find_blocked_loops() {
    struct Loop {
      std::size_t tasks = 0;
      std::optional<Actor> running;
      bool is_left = false;  // gevent's loop is a greenlet too, which is suspended while another runs.
    };
    std::map<Actor, Loop> loops;
    for (Actor actor = graph_.actor_of_task(0); actor < graph_.size(); ++actor) {
      const DumpedTask& task = *graph_.task(actor);
      if (!task.thread) continue;
      Loop& loop = loops[*task.thread];
      ++loop.tasks;
      if (task.running) loop.running = actor;
      loop.is_left |= task.is_greenlet && task.name == "Hub";
    }
    for (const auto& [actor, loop] : loops) {
      const DumpedThread& thread = dump_.threads[actor];
      const bool is_blocked = thread.wait && thread.wait->kind != WaitKind::Gil;
      if (!loop.running && !loop.is_left && !is_in_callback(*thread.frames) &&
          (!is_blocked || thread.wait->is_polling)) {
        told_[actor] = true;  // An idle loop says nothing that its tasks do not.
        continue;
      }
      const Actor culprit = loop.running.value_or(actor);
      if (told_[actor]) continue;
      told_[actor] = true;
      const std::string headline = fmt::format("The event loop of {} is {}: {}", name_of(graph_, actor),
                                               is_blocked ? "blocked" : "busy", sentence(culprit));
      findings_.push_back({Kind::BlockedLoop, {headline}, activity_key(graph_, actor), loop.tasks});
      explain_holders(actor, findings_.back());
    }
  }

  void find_stopped_loops() {
    Group stranded;
    for (Actor actor = graph_.actor_of_task(0); actor < graph_.size(); ++actor) {
      if (const DumpedTask& task = *graph_.task(actor); !task.thread && !task.is_greenlet && !told_[actor])
        stranded.push_back(actor);
    }
    if (stranded.empty()) return;
    const Actor typical = grouped(stranded)[0][0];
    for (const Actor actor : stranded) told_[actor] = true;
    const std::string text = fmt::format("No thread runs the event loop of {}{}", name_or_count(graph_, stranded),
                                         place_of(graph_, typical));
    findings_.push_back({Kind::Contention, {text}, "stopped " + activity_key(graph_, typical), stranded.size()});
  }

  // What the holders do, and those for whom they wait in turn.
  void explain_holders(Actor waiter, Finding& finding) {
    const Address object = graph_.activity(waiter).wait ? graph_.activity(waiter).wait->object : 0;
    for (int count = 0; count < kMaxHoldersFollowed; ++count) {
      const std::vector<Group> groups = grouped(graph_.holders(waiter).actors);
      if (groups.empty() || graph_.is_deadlocked(groups[0][0])) return;
      const std::optional<DumpedWait>& wait = graph_.activity(groups[0][0]).wait;
      if (count == 0 && wait && object != 0 && wait->object == object) {
        const std::string who =
            groups.size() == 1 ? "Every known holder waits" : fmt::format("Of the holders, {} wait", groups[0].size());
        finding.lines.push_back(who + " for it again" + place_of(graph_, groups[0][0]));
        return;
      }
      finding.lines.push_back(sentence(groups[0]));
      if (wait && object != 0 && wait->object == object) return;
      finding.key += activity_key(graph_, groups[0][0]);
      waiter = graph_.activity(groups[0][0]).running ? graph_.thread_of(groups[0][0]).value_or(0) : groups[0][0];
    }
  }

  void find_contention() {
    IntegerMap<std::size_t> group_of_object;
    std::vector<Group> groups;
    for (Actor actor = 0; actor < graph_.size(); ++actor) {
      const std::optional<DumpedWait>& wait = graph_.activity(actor).wait;
      if (!wait || told_[actor] || wait->kind == WaitKind::Task) continue;
      if (wait->kind != WaitKind::Lock && wait->kind != WaitKind::Semaphore && graph_.holders(actor).actors.empty())
        continue;
      const std::size_t index =
          group_of_object.try_emplace(wait->object != 0 ? wait->object : wait->owner, groups.size()).first->second;
      groups.resize(group_of_object.size());
      groups[index].push_back(actor);
    }
    std::stable_sort(groups.begin(), groups.end(), [](const Group& a, const Group& b) { return a.size() > b.size(); });

    for (Group& group : groups) {
      if (told_[group[0]] && group.size() == 1) continue;
      // The place that is named is the commonest.
      std::iter_swap(group.begin(), std::find(group.begin(), group.end(), grouped(group)[0][0]));
      Finding finding{Kind::Contention, {sentence(group)}, activity_key(graph_, group[0]), group.size()};
      explain_holders(group[0], finding);
      findings_.push_back(std::move(finding));
    }
  }

  // Those that stand only in the standard library are the idle workers of its pools.
  void find_activities() {
    Group rest;
    for (Actor actor = 0; actor < graph_.size(); ++actor) {
      const Activity& activity = graph_.activity(actor);
      if (!told_[actor] && !(activity.wait && activity.wait->kind == WaitKind::Task)) rest.push_back(actor);
    }
    std::size_t count = 0;
    for (const Group& group : grouped(rest)) {
      const DumpedFrame* frame = telling_frame(*graph_.activity(group[0]).frames);
      const bool has_first_thread = group[0] == 0;
      if (frame == nullptr || (is_in_standard_library(frame->file) && !has_first_thread) || ++count > kMaxActivities)
        continue;
      // The program's own code goes before any number of its libraries' helpers.
      const std::size_t bonus = is_in_library(frame->file) ? 0 : graph_.size();
      findings_.push_back({Kind::Activity, {sentence(group)}, activity_key(graph_, group[0]), group.size() + bonus});
    }
  }

  const WaitGraph& graph_;
  const Dump& dump_;
  std::vector<bool> told_;
  std::vector<Finding> findings_;
};

}  // namespace

std::string activity_key(const WaitGraph& graph, Actor actor) {
  const Activity& activity = graph.activity(actor);
  const DumpedFrame* frame = telling_frame(*activity.frames);
  const int kind = activity.wait ? static_cast<int>(activity.wait->kind) : -1;
  const bool is_task = graph.task(actor) != nullptr;
  return frame == nullptr ? fmt::format("{} {}", is_task, kind)
                          : fmt::format("{} {} {}:{}", is_task, kind, frame->file, frame->position.line);
}

std::vector<Finding> findings_in(const WaitGraph& graph) { return Finder(graph).run(); }

}  // namespace pystack
