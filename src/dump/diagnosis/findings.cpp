#include "dump/diagnosis/findings.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "base/source_path.h"
#include "base/text.h"
#include "dump/diagnosis/phrases.h"

namespace pystack {
namespace {

using Kind = Finding::Kind;
using Form = Statement::Form;
using Group = std::vector<Actor>;

constexpr std::size_t kMaxMembersNamed = 4;
constexpr int kMaxHoldersFollowed = 3;

class Finder {
 public:
  Finder(const WaitGraph& graph, const std::set<Member>& reported)
      : graph_(graph), dump_(graph.dump()), reported_(graph.size()) {
    for (auto next = reported.lower_bound({&graph, 0}); next != reported.end() && next->graph == &graph; ++next) {
      reported_[next->actor] = true;
      if (graph.activity(next->actor).running) reported_[graph.thread_of(next->actor).value_or(next->actor)] = true;
      is_explained_ = true;
    }
  }

  std::vector<Finding> run() && {
    find_signal();
    find_stop_reason();
    for (const Cycle& cycle : graph_.cycles()) add_cycle(cycle);
    find_uninterruptible();
    find_blocked_loops();
    find_stopped_loops();
    find_contention();
    find_ended_threads();
    find_activities();
    for (Finding& finding : findings_) finding.about = {{&graph_, 0}};
    return std::move(findings_);
  }

 private:
  // Makes a statement about these actors, and marks them as reported so that no later finding repeats them.
  Statement report_on(Form form, const Group& actors, std::string opening = {}) {
    Statement statement{form, std::move(opening)};
    for (const Actor actor : actors) {
      reported_[actor] = true;
      statement.members.push_back({&graph_, actor});
    }
    return statement;
  }

  // Groups the actors by `activity_key`, the largest group first.
  std::vector<Group> grouped(const Group& actors) {
    std::map<std::pair<const Frames*, int>, std::size_t> by_stack;
    std::map<std::string, std::size_t> by_key;
    std::vector<Group> groups;
    for (const Actor actor : actors) {
      const Activity& activity = graph_.activity(actor);
      const auto [entry, is_new] =
          by_stack.try_emplace({activity.frames.get(), activity.wait ? static_cast<int>(activity.wait->kind) : -1});
      if (is_new) entry->second = by_key.try_emplace(activity_key({&graph_, actor}), groups.size()).first->second;
      groups.resize(by_key.size());
      groups[entry->second].push_back(actor);
    }
    std::stable_sort(groups.begin(), groups.end(), [](const Group& a, const Group& b) { return a.size() > b.size(); });
    return groups;
  }

  void find_signal() {
    if (!dump_.signal) return;
    const std::string opening = fmt::format("Killed by {} in ", dump_.signal->name);
    Statement line{Form::Text, fmt::format("{}thread {}", opening, dump_.signal->tid)};
    for (Actor actor = 0; actor < dump_.threads.size(); ++actor) {
      if (dump_.threads[actor].tid == dump_.signal->tid) line = {Form::Place, opening, {{&graph_, actor}}};
    }
    findings_.push_back({Kind::Signal, {line}, opening});
  }

  void find_stop_reason() {
    if (dump_.stop_reason == StopReason::None) return;
    const char* text =
        dump_.stop_reason == StopReason::Signal
            ? "Stopped by a signal such as SIGSTOP or Ctrl-Z: nothing runs until `kill -CONT`"
        : dump_.stop_reason == StopReason::Tracer
            ? "Stopped by a debugger or a tracer: nothing runs until that lets go"
            : "Stopped by its cgroup's freezer, as under `docker pause`: nothing runs until it is thawed";
    findings_.push_back({Kind::Stopped, {{Form::Text, text}}, text});
  }

  void add_cycle(const Cycle& cycle) {
    Finding finding{cycle.is_timed ? Kind::TimedCycle : Kind::Deadlock,
                    {{Form::Text, cycle.is_timed ? "Cycle of waits, until a time-out: " : "Deadlock: "}},
                    "",
                    cycle.actors.size()};
    std::vector<std::string> keys;
    for (const Actor actor : cycle.actors) {
      reported_[actor] = true;
      if (keys.size() == kMaxMembersNamed) continue;
      keys.push_back(activity_key({&graph_, actor}));
      finding.lines[0].opening += name_of(graph_, actor) + " → ";
      finding.lines.push_back(report_on(Form::Doing, {actor}));
    }
    if (cycle.actors.size() > keys.size())
      finding.lines[0].opening += fmt::format("{} more → ", with_commas(cycle.actors.size() - keys.size()));
    finding.lines[0].opening += name_of(graph_, cycle.actors[0]);
    std::sort(keys.begin(), keys.end());
    finding.key = fmt::format("{}", fmt::join(keys, "\n"));
    findings_.push_back(std::move(finding));
  }

  void find_uninterruptible() {
    Group stuck;
    for (Actor actor = 0; actor < dump_.threads.size(); ++actor) {
      if (const auto& wait = dump_.threads[actor].wait; wait && wait->is_uninterruptible && !reported_[actor])
        stuck.push_back(actor);
    }
    for (const Group& group : grouped(stuck)) {
      findings_.push_back(
          {Kind::Uninterruptible, {report_on(Form::Doing, group)}, activity_key({&graph_, group[0]}), group.size()});
    }
  }

  // Whether the thread is in a wait other than for the GIL, and that wait did not end while we made the dump.
  static bool is_in_lasting_wait(const DumpedThread& thread) {
    const std::optional<DumpedWait>& wait = thread.wait;
    return wait && wait->kind != WaitKind::Gil && !(wait->kind == WaitKind::Other && wait->is_polling);
  }

  void find_blocked_loops() {
    struct Loop {
      std::size_t tasks = 0;
      std::optional<Actor> running;
      bool is_hub_suspended = false;  // gevent's Hub is listed, so it is suspended and another greenlet runs.
    };
    std::map<Actor, Loop> loops;
    for (Actor actor = graph_.actor_of_task(0); actor < graph_.size(); ++actor) {
      const DumpedTask& task = *graph_.task(actor);
      if (!task.thread) continue;
      Loop& loop = loops[*task.thread];
      ++loop.tasks;
      if (task.running) loop.running = actor;
      loop.is_hub_suspended |= task.is_greenlet && task.name == "Hub";
    }
    for (const auto& [actor, loop] : loops) {
      const DumpedThread& thread = dump_.threads[actor];
      const bool is_blocked = is_in_lasting_wait(thread);
      if (!loop.running && !loop.is_hub_suspended && !graph_.loop_run_by(actor) &&
          (!is_blocked || thread.wait->is_polling)) {
        reported_[actor] = true;  // An idle loop's thread adds nothing to what its tasks show.
        continue;
      }
      const Actor culprit = loop.running.value_or(actor);
      reported_[culprit] = reported_[culprit] || reported_[actor];
      if (reported_[actor]) continue;
      reported_[actor] = true;
      const Statement line = report_on(is_blocked ? Form::BlockedLoop : Form::BusyLoop, {culprit});
      findings_.push_back(
          {Kind::BlockedLoop, {line}, activity_key({&graph_, actor}) + (is_blocked ? " blocked" : ""), loop.tasks});
      explain_holders(actor, findings_.back());
    }
  }

  void find_stopped_loops() {
    Group stranded;
    for (Actor actor = graph_.actor_of_task(0); actor < graph_.size(); ++actor) {
      if (const DumpedTask& task = *graph_.task(actor); !task.thread && !task.is_greenlet && !reported_[actor])
        stranded.push_back(actor);
    }
    if (stranded.empty()) return;
    const Actor typical = grouped(stranded)[0][0];
    findings_.push_back({Kind::Contention,
                         {report_on(Form::Place, stranded, "No thread runs the event loop of ")},
                         "stopped " + activity_key({&graph_, typical}),
                         stranded.size()});
  }

  // Adds lines on what the holders are doing, then on the holders that they wait for in turn, and so on.
  void explain_holders(Actor waiter, Finding& finding) {
    const Address object = graph_.activity(waiter).wait ? graph_.activity(waiter).wait->object : 0;
    for (int count = 0; count < kMaxHoldersFollowed; ++count) {
      const std::vector<Group> groups = grouped(graph_.holders(waiter).actors);
      if (groups.empty() || graph_.is_deadlocked(groups[0][0])) return;
      Group again = graph_.holders(waiter).actors;
      std::erase_if(again, [&](Actor holder) {
        return object == 0 || !graph_.activity(holder).wait || graph_.activity(holder).wait->object != object;
      });
      if (!again.empty()) {
        const bool is_all = again.size() == graph_.holders(waiter).actors.size();
        finding.lines.push_back(
            report_on(Form::Place, again,
                      is_all ? "Every known holder waits for it again: " : "Some holders wait for it again: "));
        finding.key += finding.lines.back().opening;
        return;
      }
      finding.lines.push_back(report_on(Form::Doing, groups[0]));
      finding.key += '\n' + activity_key({&graph_, groups[0][0]});
      waiter = graph_.activity(groups[0][0]).running ? graph_.thread_of(groups[0][0]).value_or(0) : groups[0][0];
    }
  }

  void find_contention() {
    IntegerMap<std::size_t> group_of_object;
    std::vector<Group> groups;
    for (Actor actor = 0; actor < graph_.size(); ++actor) {
      const std::optional<DumpedWait>& wait = graph_.activity(actor).wait;
      if (!wait || reported_[actor] || wait->kind == WaitKind::Task) continue;
      if (wait->kind != WaitKind::Lock && wait->kind != WaitKind::Semaphore && graph_.holders(actor).actors.empty())
        continue;
      const std::size_t index =
          group_of_object.try_emplace(wait->held_object() != 0 ? wait->held_object() : wait->owner, groups.size())
              .first->second;
      groups.resize(group_of_object.size());
      groups[index].push_back(actor);
    }
    std::stable_sort(groups.begin(), groups.end(), [](const Group& a, const Group& b) { return a.size() > b.size(); });

    for (Group& group : groups) {
      if (reported_[group[0]] && group.size() == 1) continue;
      // Put a member from the group's most common location first, since the first member determines the finding's key.
      std::iter_swap(group.begin(), std::find(group.begin(), group.end(), grouped(group)[0][0]));
      Finding finding{
          Kind::Contention, {report_on(Form::Doing, group)}, activity_key({&graph_, group[0]}), group.size()};
      explain_holders(group[0], finding);
      findings_.push_back(std::move(finding));
    }
  }

  void find_ended_threads() {
    for (Actor actor = 0; actor < dump_.threads.size(); ++actor) {
      if (dump_.threads[actor].has_ended && !reported_[actor])
        findings_.push_back({Kind::Contention, {report_on(Form::Doing, {actor})}, "ended", 0});
    }
  }

  // A thread that waits for work, with only the standard library on its stack, is an idle worker of a pool.
  static bool is_idle_worker(const Activity& activity, const DumpedFrame& frame) {
    const std::optional<DumpedWait>& wait = activity.wait;
    return is_in_standard_library(frame.file) && wait &&
           (activity.is_idle || wait->kind == WaitKind::Queue || wait->is_polling);
  }

  void find_activities() {
    Group rest;
    for (Actor actor = 0; actor < graph_.size(); ++actor) {
      const Activity& activity = graph_.activity(actor);
      if (!reported_[actor] && !(activity.wait && activity.wait->kind == WaitKind::Task)) rest.push_back(actor);
    }
    for (const Group& group : grouped(rest)) {
      const DumpedFrame* frame = most_relevant_frame(*graph_.activity(group[0]).frames);
      const bool has_first_thread = group[0] == 0;
      if (frame == nullptr || (is_idle_worker(graph_.activity(group[0]), *frame) && !has_first_thread)) continue;
      // The program's own code ranks above any number of its libraries' helper threads.
      const std::size_t bonus = is_in_library(frame->file) ? 0 : graph_.size();
      findings_.push_back(
          {Kind::Activity, {report_on(Form::Doing, group)}, activity_key({&graph_, group[0]}), group.size() + bonus});
    }
    if (!findings_.empty() || is_explained_ || dump_.threads.empty()) return;
    Group threads(dump_.threads.size());
    std::iota(threads.begin(), threads.end(), 0);
    findings_.push_back({Kind::Activity, {report_on(Form::Doing, threads)}, "all", 0});
  }

  const WaitGraph& graph_;
  const Dump& dump_;
  std::vector<bool> reported_;
  bool is_explained_ = false;  // By a finding of the caller's.
  std::vector<Finding> findings_;
};

}  // namespace

std::string Statement::text() const {
  if (form == Form::Text) return opening;
  if (form == Form::Place) return opening + name_or_count(members) + place_of(members);
  const std::string doing = fmt::format("{}{} {}{}{}", name_or_count(members), requests_of(members),
                                        predicate_of(members), place.empty() ? place_of(members) : place, closing);
  if (form == Form::Doing) return opening + doing;
  std::vector<Member> threads;
  threads.reserve(members.size());
  for (const auto& [graph, actor] : members) threads.push_back({graph, graph->thread_of(actor).value_or(actor)});
  const bool is_one = threads.size() == 1;
  return fmt::format("{}he event loop{} of {} {} {}: {}", opening.empty() ? "T" : opening + 't', is_one ? "" : "s",
                     name_or_count(threads), is_one ? "is" : "are", form == Form::BlockedLoop ? "blocked" : "busy",
                     doing);
}

std::vector<Finding> findings_in(const WaitGraph& graph, const std::set<Member>& reported) {
  return Finder(graph, reported).run();
}

}  // namespace pystack
