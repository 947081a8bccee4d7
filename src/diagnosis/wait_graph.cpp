#include "diagnosis/wait_graph.h"

#include <algorithm>

#include "diagnosis/cycles.h"

namespace pystack {
namespace {

using python::Bond;

// Whether only its holders can end such a wait. Anybody may release a semaphore, or may have one without a `with`.
bool depends_on_holder(WaitKind kind) {
  return kind == WaitKind::Gil || kind == WaitKind::Lock || kind == WaitKind::Join || kind == WaitKind::Future;
}

}  // namespace

WaitGraph::WaitGraph(const Dump& dump) : dump_(&dump), holders_of_(size()), deadlocked_(size()) {
  find_holders();
  find_awaited_tasks();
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
    has_timed_ |= wait && wait->is_timed;
    if (!wait || (!depends_on_holder(wait->kind) && wait->kind != WaitKind::Semaphore)) continue;
    if (wait->owner == 0 && by_object.count(wait->object) == 0) continue;
    const auto [entry, is_new] = entry_of_object.try_emplace(wait->object, holders_.size());
    holders_of_[actor] = entry->second;
    if (!is_new) continue;
    Holders& holders = holders_.emplace_back();
    holders.is_recorded = wait->owner != 0 || wait->kind == WaitKind::Gil;
    if (wait->owner == 0) {
      holders.actors = by_object[wait->object];
      std::erase(holders.actors, wait->object == python::kExitOfProcess ? actor : size());
      // Two cannot have one lock, so one of them has released it by hand.
      if (wait->kind == WaitKind::Lock && holders.actors.size() > 1) holders.actors.clear();
    } else if (const auto owner = by_ident.find(wait->owner); owner != by_ident.end()) {
      holders.actors = {owner->second};
    } else {
      holders.has_ended = wait->kind == WaitKind::Lock && !wait->is_fleeting;
    }
  }
}

void WaitGraph::find_awaited_tasks() {
  for (std::size_t index = 0; index < dump_->tasks.size(); ++index) {
    for (const python::Awaiter& awaiter : dump_->tasks[index].awaiters) {
      has_timed_ |= awaiter.bond == Bond::Timed;
      if (awaiter.bond == Bond::Linked) continue;
      std::uint32_t& entry = holders_of_[actor_of_task(awaiter.task)];
      if (entry == 0) {
        entry = static_cast<std::uint32_t>(holders_.size());
        holders_.push_back({{}, true, false});
      }
      holders_[entry].actors.push_back(actor_of_task(index));
    }
  }
}

// From each to those without whom it cannot go on.
std::vector<std::vector<Actor>> WaitGraph::edges(bool with_timed) const {
  std::vector<std::vector<Actor>> successors(size());
  const auto lasts = [&](Actor actor) {
    const std::optional<DumpedWait>& wait = activity(actor).wait;
    return wait && !wait->is_fleeting && (with_timed || !wait->is_timed);
  };
  for (Actor actor = 0; actor < size(); ++actor) {
    if (lasts(actor) && depends_on_holder(activity(actor).wait->kind)) successors[actor] = holders(actor).actors;
  }
  for (std::size_t index = 0; index < dump_->tasks.size(); ++index) {
    const DumpedTask& child = dump_->tasks[index];
    for (const auto [awaiter, bond] : child.awaiters) {
      const bool binds = bond == Bond::Firm || (with_timed && bond == Bond::Timed);
      if (binds && lasts(actor_of_task(awaiter))) successors[actor_of_task(awaiter)].push_back(actor_of_task(index));
    }
    // No task gets on while the thread of its loop is stuck.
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
