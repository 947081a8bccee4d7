#include "python/tasks/linking.h"

#include <algorithm>

namespace pystack::python {
namespace {

constexpr std::size_t kMaxEdges = 4 << 20;
constexpr std::size_t kNone = ~std::size_t{0};

void keep_strongest(std::vector<Awaiter>& awaiters) {
  if (awaiters.size() < 2) return;
  std::sort(awaiters.begin(), awaiters.end(), [](const Awaiter& a, const Awaiter& b) {
    return std::tuple(a.task, b.dependency, b.cancels) < std::tuple(b.task, a.dependency, a.cancels);
  });
  awaiters.erase(std::unique(awaiters.begin(), awaiters.end(),
                             [](const Awaiter& a, const Awaiter& b) { return a.task == b.task; }),
                 awaiters.end());
  std::stable_sort(awaiters.begin(), awaiters.end(),
                   [](const Awaiter& a, const Awaiter& b) { return a.dependency > b.dependency; });
}

class Linker {
 public:
  Linker(std::vector<TaskEntry>& entries, const Coexist& coexist)
      : entries_(entries), coexist_(coexist), next_waiter_(entries.size(), kNone), woken_by_(entries.size()) {
    index_of_.reserve(entries.size());
    for (std::size_t index = entries.size(); index-- > 0;) {
      index_of_[entries[index].task.address] = index;
      const std::optional<Wait>& wait = entries[index].task.wait;
      if (!wait || (wait->kind != WaitKind::Future && wait->kind != WaitKind::Queue)) continue;
      const Address object = wait->kind == WaitKind::Queue ? wait->object : entries[index].awaited;
      const auto [first, is_new] = first_waiter_.try_emplace(object, index);
      if (!is_new) next_waiter_[index] = std::exchange(first.value(), index);
    }
  }

  bool link(TaskEntry& child) {
    for (const Futures::Successor& next : child.successors) {
      const auto woken = next.is_woken ? index_of_.find(next.address) : index_of_.end();
      if (woken != index_of_.end()) woken_by_[woken->second] = &child;
    }
    follow(child, {child.task.address, Dependency::Blocking, true});
    for (const Futures::Successor& next : child.successors) {
      if (edges_ > kMaxEdges) return false;
      // A `task_wakeup` callback proves that there is an awaiter, even if that awaiter changed before it could be read.
      child.task.lacks_awaiter |= next.is_woken;
      if (!next.is_woken) follow(child, next);
    }
    child.task.lacks_awaiter &= child.task.awaiters.empty();
    keep_strongest(child.task.awaiters);
    return true;
  }

 private:
  void follow(TaskEntry& child, const Futures::Successor& next) {
    const auto task = next.dependency == Dependency::Deferred ? index_of_.find(next.address) : index_of_.end();
    if (task != index_of_.end()) return add_awaiter(child, task->second, next);
    const auto first = first_waiter_.find(next.address);
    if (first == first_waiter_.end()) return;
    for (std::size_t index = first->second; index != kNone; index = next_waiter_[index])
      add_awaiter(child, index, next);
  }

  void add_awaiter(TaskEntry& child, std::size_t index, const Futures::Successor& link) {
    TaskEntry& parent = entries_[index];
    // The task in the parent's `task_fut_waiter` may have ended, and the child may have taken its address. So the child
    // must also have the parent's `task_wakeup` among its callbacks.
    if (link.address == child.task.address && parent.is_in_c && woken_by_[index] != &child) return;
    if (!coexist_(child, parent)) {
      child.task.lacks_awaiter = true;
      return;
    }
    ++edges_;
    // After its time-out, `wait_for` cancels the task and waits for it to end, with the same callback but with no time
    // limit.
    const std::vector<LiveFrame>& frames = parent.task.frames;
    const bool is_over = link.dependency == Dependency::Timed && !frames.empty() &&
                         frames.back().code->function.name == "_cancel_and_wait";
    const Dependency dependency = is_over ? Dependency::Blocking : link.dependency;
    child.task.awaiters.push_back({static_cast<std::uint32_t>(index), dependency, link.cancels});
    if (dependency != Dependency::Deferred && parent.task.wait) parent.task.wait = {WaitKind::Task, "", parent.awaited};
  }

  std::vector<TaskEntry>& entries_;
  const Coexist& coexist_;
  IntegerMap<std::size_t> index_of_;
  // Each list of the tasks that wait for one object is threaded through `next_waiter_`.
  IntegerMap<std::size_t> first_waiter_;
  std::vector<std::size_t> next_waiter_;
  std::vector<const TaskEntry*> woken_by_;  // For each task, the last task whose callbacks were found to wake it.
  std::size_t edges_ = 0;
};

}  // namespace

bool link_tasks(std::vector<TaskEntry>& entries, const Coexist& coexist) {
  Linker linker(entries, coexist);
  return std::all_of(entries.begin(), entries.end(), [&](TaskEntry& entry) { return linker.link(entry); });
}

}  // namespace pystack::python
