#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "dump/capture/dump.h"

namespace pystack {

// A thread or a task of one dump: the index of a thread, or the number of threads plus the index of a task.
using Actor = std::uint32_t;

// The threads or tasks that a wait depends on.
struct Holders {
  std::vector<Actor> actors;
  // The object records its owner. If false, the holders are inferred from frames, such as from a `with` statement.
  bool is_recorded = false;
  bool has_ended = false;  // The recorded owner is not a live thread of the process.
};

struct Cycle {
  std::vector<Actor> actors;  // Each waits for the next, and the last for the first.
  bool is_timed = false;      // A time-out will break it. Otherwise it is a deadlock.
};

// The wait-for graph of one dump. The dump must outlive the graph.
class WaitGraph {
 public:
  explicit WaitGraph(const Dump& dump);

  [[nodiscard]] const Dump& dump() const { return *dump_; }
  [[nodiscard]] Actor size() const { return actor_of_task(dump_->tasks.size()); }
  [[nodiscard]] Actor actor_of_task(std::size_t index) const {
    return static_cast<Actor>(dump_->threads.size() + index);
  }
  [[nodiscard]] const Activity& activity(Actor actor) const;

  // Null for a thread.
  [[nodiscard]] const DumpedTask* task(Actor actor) const {
    return actor < dump_->threads.size() ? nullptr : &dump_->tasks[actor - dump_->threads.size()];
  }

  // The thread itself, or the one that runs the task's loop.
  [[nodiscard]] std::optional<Actor> thread_of(Actor actor) const { return task(actor) ? task(actor)->thread : actor; }

  // The list is empty if the holders are unknown. Only semaphores, pools, awaits and the joins at exit can have
  // several.
  [[nodiscard]] const Holders& holders(Actor waiter) const { return holders_[holders_of_[waiter]]; }

  [[nodiscard]] const std::vector<Cycle>& cycles() const { return cycles_; }
  // Whether a timeout will end the actor's wait: its own, or one that cancels a task which awaits it.
  [[nodiscard]] bool is_timed(Actor actor) const { return timed_[actor]; }

  // Whether another thread has the same name.
  [[nodiscard]] bool has_namesake(const DumpedThread& thread) const {
    return thread.name && name_counts_.at(*thread.name) > 1;
  }

  [[nodiscard]] bool is_deadlocked(Actor actor) const { return deadlocked_[actor]; }

  // From each actor to those that block it. Each of these alone keeps it waiting.
  [[nodiscard]] std::vector<std::vector<Actor>> edges(bool with_timed) const;

  // If the thread is inside a step of an event loop: the task of that step, or the thread itself for a plain callback.
  [[nodiscard]] std::optional<Actor> loop_run_by(Actor thread) const;

 private:
  void find_holders();
  [[nodiscard]] Holders holders_for(Actor waiter, const IntegerMap<Actor>& by_ident, std::vector<Actor> in_with) const;
  void find_awaited_tasks();
  void find_time_outs();
  void find_all_cycles();

  const Dump* dump_;
  std::vector<Holders> holders_{Holders{}};  // The waiters for one object share an entry.
  std::vector<std::uint32_t> holders_of_;
  std::vector<Cycle> cycles_;
  std::vector<bool> deadlocked_;
  std::vector<bool> timed_;
  bool has_timed_ = false;
  std::map<std::string_view, std::size_t> name_counts_;
};

// A thread or a task of any process of a report.
struct Member {
  const WaitGraph* graph;
  Actor actor;

  [[nodiscard]] const Activity& activity() const { return graph->activity(actor); }

  // Null for a task.
  [[nodiscard]] const DumpedThread* thread() const {
    return graph->task(actor) == nullptr ? &graph->dump().threads[actor] : nullptr;
  }

  [[nodiscard]] bool has_ended() const { return thread() != nullptr && thread()->has_ended; }

  auto operator<=>(const Member&) const = default;
};

}  // namespace pystack
