#include "dump/diagnosis/wait_graph.h"

#include <algorithm>
#include <utility>

#include "dump/diagnosis/cycles.h"
#include "libraries/event_loop.h"

namespace pystack {
namespace {

using python::Dependency;

// Whether only the holders can end a wait of this kind. That is not so for a semaphore: anybody may release one, and a
// holder need not be inside a `with`.
bool depends_on_holder(WaitKind kind) {
  return kind == WaitKind::Gil || kind == WaitKind::Lock || kind == WaitKind::Join || kind == WaitKind::Future;
}

}  // namespace

WaitGraph::WaitGraph(const Dump& dump) : dump_(&dump), holders_of_(size()), deadlocked_(size()), timed_(size()) {
  for (const DumpedThread& thread : dump.threads) {
    if (thread.name) ++name_counts_[*thread.name];
  }
  find_holders();
  find_awaited_tasks();
  find_time_outs();
  find_all_cycles();
}

const Activity& WaitGraph::activity(Actor actor) const {
  if (const DumpedTask* found = task(actor)) return *found;
  return dump_->threads[actor];
}

void WaitGraph::find_holders() {
  IntegerMap<Actor> by_ident;
  IntegerMap<std::vector<Actor>> by_object;
  for (Actor actor = 0; actor < size(); ++actor) {
    if (task(actor) == nullptr) by_ident[dump_->threads[actor].ident] = actor;
    if (task(actor) != nullptr && task(actor)->is_greenlet) by_ident[task(actor)->id] = actor;
    for (const Address object : activity(actor).holds) {
      std::vector<Actor>& holders = by_object[object];
      // The frames of a running task are its thread's too.
      if (task(actor) != nullptr && activity(actor).running) std::erase(holders, thread_of(actor));
      holders.push_back(actor);
    }
  }

  IntegerMap<std::uint32_t> entry_of_object;
  for (Actor actor = 0; actor < size(); ++actor) {
    const std::optional<DumpedWait>& wait = activity(actor).wait;
    if (!wait || (!depends_on_holder(wait->kind) && wait->kind != WaitKind::Semaphore)) continue;
    const Address object = wait->held_object();
    if (wait->owner == 0 && !by_object.contains(object)) continue;
    const auto [entry, is_new] = entry_of_object.try_emplace(object != 0 ? object : wait->owner, holders_.size());
    holders_of_[actor] = entry->second;
    if (is_new) holders_.push_back(holders_for(actor, by_ident, by_object[object]));
  }
}

Holders WaitGraph::holders_for(Actor waiter, const IntegerMap<Actor>& by_ident, std::vector<Actor> in_with) const {
  const DumpedWait& wait = *activity(waiter).wait;
  if (wait.owner == 0) {
    if (wait.object == python::kExitOfProcess) std::erase(in_with, waiter);
    // A lock has only one holder. If several are inside a `with` on it, some released it explicitly, and we cannot tell
    // which.
    if (wait.kind == WaitKind::Lock && in_with.size() > 1) in_with.clear();
    return {std::move(in_with), wait.kind == WaitKind::Gil, false};
  }
  const auto owner = by_ident.find(wait.owner);
  if (owner == by_ident.end()) return {{}, true, wait.kind == WaitKind::Lock};
  // An RLock records only the owning thread. If a task on that thread is inside a `with` on it, the task is the holder.
  const bool is_of_task = in_with.size() == 1 && thread_of(in_with[0]) == owner->second;
  return {{is_of_task ? in_with[0] : owner->second}, true, false};
}

void WaitGraph::find_time_outs() {
  std::vector<Actor> to_be_cancelled;
  for (Actor actor = 0; actor < size(); ++actor) {
    const DumpedTask* found = task(actor);
    const bool will_be_cancelled =
        found != nullptr &&
        (found->has_deadline || std::any_of(found->awaiters.begin(), found->awaiters.end(), [](const auto& awaiter) {
           return awaiter.cancels && awaiter.dependency == Dependency::Timed;
         }));
    if (will_be_cancelled) to_be_cancelled.push_back(actor);
    timed_[actor] = will_be_cancelled || (activity(actor).wait && activity(actor).wait->is_timed);
    has_timed_ = has_timed_ || timed_[actor];
  }
  if (to_be_cancelled.empty()) return;
  std::vector<std::vector<Actor>> cancelled_with(size());
  for (std::size_t index = 0; index < dump_->tasks.size(); ++index) {
    for (const python::Awaiter& awaiter : dump_->tasks[index].awaiters) {
      if (awaiter.cancels) cancelled_with[actor_of_task(awaiter.task)].push_back(actor_of_task(index));
    }
  }
  for (std::size_t next = 0; next < to_be_cancelled.size(); ++next) {
    for (const Actor child : std::exchange(cancelled_with[to_be_cancelled[next]], {})) {
      timed_[child] = true;
      to_be_cancelled.push_back(child);
    }
  }
}

void WaitGraph::find_awaited_tasks() {
  for (std::size_t index = 0; index < dump_->tasks.size(); ++index) {
    for (const python::Awaiter& awaiter : dump_->tasks[index].awaiters) {
      has_timed_ |= awaiter.dependency == Dependency::Timed;
      if (awaiter.dependency == Dependency::Deferred) continue;
      std::uint32_t& entry = holders_of_[actor_of_task(awaiter.task)];
      if (entry == 0) {
        entry = static_cast<std::uint32_t>(holders_.size());
        holders_.push_back({{}, true, false});
      }
      holders_[entry].actors.push_back(actor_of_task(index));
    }
  }
}

std::optional<Actor> WaitGraph::loop_run_by(Actor thread) const {
  if (task(thread) != nullptr) return std::nullopt;
  const auto running =
      std::ranges::find_if(dump_->tasks, [&](const DumpedTask& next) { return next.running && next.thread == thread; });
  if (running != dump_->tasks.end()) return actor_of_task(static_cast<std::size_t>(running - dump_->tasks.begin()));
  const auto is_callback = [](const DumpedFrame& frame) { return runs_loop_callback(frame.function, frame.file); };
  return std::ranges::any_of(*activity(thread).frames, is_callback) ? std::optional(thread) : std::nullopt;
}

std::vector<std::vector<Actor>> WaitGraph::edges(bool with_timed) const {
  std::vector<std::vector<Actor>> successors(size());
  const auto lasts = [&](Actor actor) { return activity(actor).wait && (with_timed || !timed_[actor]); };
  for (Actor actor = 0; actor < size(); ++actor) {
    if (!lasts(actor) || !depends_on_holder(activity(actor).wait->kind)) continue;
    if (activity(actor).wait->pool == 0 || holders(actor).actors.size() == 1) successors[actor] = holders(actor).actors;
  }
  for (std::size_t index = 0; index < dump_->tasks.size(); ++index) {
    const DumpedTask& child = dump_->tasks[index];
    for (const auto [awaiter, dependency, cancels] : child.awaiters) {
      const bool binds = dependency == Dependency::Blocking || (with_timed && dependency == Dependency::Timed);
      if (binds && lasts(actor_of_task(awaiter))) successors[actor_of_task(awaiter)].push_back(actor_of_task(index));
    }
    // No task can make progress while the thread that runs its loop is blocked.
    if (child.thread && !successors[*child.thread].empty()) successors[actor_of_task(index)].push_back(*child.thread);
  }
  return successors;
}

void WaitGraph::find_all_cycles() {
  if (holders_.size() == 1) return;
  for (std::vector<Actor>& actors : find_cycles(edges(false))) {
    for (const Actor actor : actors) deadlocked_[actor] = true;
    cycles_.push_back({std::move(actors), false});
  }
  if (!has_timed_) return;
  std::vector<std::vector<Actor>> successors = edges(true);
  for (Actor actor = 0; actor < size(); ++actor) {
    if (deadlocked_[actor]) successors[actor].clear();
  }
  for (std::vector<Actor>& actors : find_cycles(successors)) cycles_.push_back({std::move(actors), true});
}

}  // namespace pystack
