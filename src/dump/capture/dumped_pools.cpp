#include "dump/capture/dumped_pools.h"

#include <algorithm>
#include <map>
#include <set>

#include "python/inspect/pools.h"

namespace pystack {
namespace {

// Past so many threads and tasks, the holders of connections are not looked for.
constexpr std::size_t kMaxSearched = 16384;

class PoolLinker {
 public:
  PoolLinker(std::span<const LiveStack> stacks, Dump& dump) : stacks_(stacks), dump_(dump) {}

  void run() {
    link_connections();
    for (std::size_t index = 0; index < stacks_.size(); ++index) {
      const std::optional<DumpedWait>& wait = activity(index).wait;
      // Most futures of tasks are asyncio's own, which no executor has.
      const bool may_be_job = index < dump_.threads.size() || (wait && wait->what.ends_with("executor"));
      if (may_be_job && wait && wait->kind == WaitKind::Future && wait->object != 0)
        waiters_[wait->object].push_back(index);
    }
    if (!waiters_.empty()) link_executors();
    if (!waiters_.empty()) link_coroutines();
    for (std::size_t index = 0; index < dump_.threads.size(); ++index) note_shared_locks(index);
  }

 private:
  Activity& activity(std::size_t index) {
    if (index < dump_.threads.size()) return dump_.threads[index];
    return dump_.tasks[index - dump_.threads.size()];
  }

  void link_connections() {
    std::set<Address> pools;
    for (std::size_t index = 0; index < stacks_.size(); ++index) {
      std::optional<DumpedWait>& wait = activity(index).wait;
      if (!wait || (wait->kind != WaitKind::Condition && wait->kind != WaitKind::Queue)) continue;
      const auto found = python::wait_for_connection(stacks_[index].inspector->variables, stacks_[index].frames);
      if (!found) continue;
      wait->kind = found->kind;
      wait->what = "for " + std::string(found->what);
      wait->object = found->object;
      pools.insert(found->object);
    }
    for (std::size_t index = 0; !pools.empty() && index < std::min(stacks_.size(), kMaxSearched); ++index) {
      std::vector<Address>& holds = activity(index).holds;
      for (const Address pool : python::pools_leased_by(*stacks_[index].inspector, stacks_[index].frames)) {
        if (pools.contains(pool) && std::ranges::count(holds, pool) == 0) holds.push_back(pool);
      }
    }
  }

  // An executor that may still start a worker keeps nobody waiting for those that it has.
  void link_executors() {
    std::map<Address, std::pair<python::Executor, std::vector<std::size_t>>> executors;
    for (std::size_t index = 0; index < dump_.threads.size(); ++index) {
      const auto executor = python::executor_served_by(stacks_[index].inspector->variables, stacks_[index].frames);
      if (!executor) continue;
      executors[executor->queue].first = *executor;
      executors[executor->queue].second.push_back(index);
    }
    for (const auto& [queue, entry] : executors) {
      const auto& [executor, workers] = entry;
      if (workers.size() < executor.most_workers) continue;
      for (const std::size_t worker : workers) activity(worker).holds.push_back(queue);
      for (const Address future :
           python::queued_futures(stacks_[workers[0]].inspector->variables.objects(), executor)) {
        auto node = waiters_.extract(future);
        if (!node) continue;
        for (const std::size_t waiter : node.mapped()) {
          activity(waiter).wait->what = "for a job in the queue of a thread pool";
          activity(waiter).wait->pool = queue;
        }
      }
    }
  }

  void link_coroutines() {
    IntegerMap<Address> future_of_task;
    for (const auto& [future, waiters] : waiters_) {
      if (waiters[0] >= dump_.threads.size()) continue;
      if (const Address task = stacks_[waiters[0]].inspector->futures.task_behind(future))
        future_of_task[task] = future;
    }
    for (DumpedTask& task : dump_.tasks) {
      if (const auto found = future_of_task.find(task.id); found != future_of_task.end())
        task.holds.push_back(found->second);
    }
    for (std::size_t index = 0; index < dump_.threads.size(); ++index) {
      for (const Address future : python::futures_scheduled_on(*stacks_[index].inspector, stacks_[index].frames)) {
        const auto found = waiters_.find(future);
        if (found == waiters_.end()) continue;
        activity(index).holds.push_back(future);
        for (const std::size_t waiter : found->second) {
          activity(waiter).wait->what = "for a coroutine that is yet to start on an event loop";
          activity(waiter).wait->pool = future;
        }
      }
    }
  }

  // A `SemLockObject` begins with `handle`, `last_tid` and `count`. The count is 0 while a `Condition` has released it.
  void note_shared_locks(std::size_t index) {
    const python::Objects& objects = stacks_[index].inspector->variables.objects();
    for (const Address held : dump_.threads[index].holds) {
      if (!objects.is_instance(held, "SemLock") || objects.is_instance(held, "Semaphore")) continue;
      const Address lock = objects.follow(held, "_semlock");
      if (static_cast<std::int32_t>(objects.word(lock + objects.layout().object_header_size() + 2 * kWord)) > 0)
        dump_.threads[index].shared_locks.push_back(objects.first_member(lock));
    }
  }

  std::span<const LiveStack> stacks_;
  Dump& dump_;
  std::map<Address, std::vector<std::size_t>> waiters_;  // By the future.
};

}  // namespace

void link_pools(std::span<const LiveStack> stacks, Dump& dump) { PoolLinker(stacks, dump).run(); }

}  // namespace pystack
