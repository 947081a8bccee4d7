#pragma once

#include <functional>
#include <vector>

#include "python/tasks/task.h"

namespace pystack::python {

// A task, with the details that are needed only while the tasks are read and linked.
struct TaskEntry {
  Task task;
  Address awaited = 0;  // `task_fut_waiter`.
  Address loop = 0;     // `fut_loop`.
  std::vector<Futures::Successor> successors;
  std::size_t first_read = 0, end_read = 0;  // Its range of the `ReadSet`.
  int round = 0;
  bool is_in_c = false;     // It is a `TaskObj`.
  bool is_gone = false;     // It is done or freed.
  bool is_settled = false;  // It was read whole, so the result stands if the second read agrees.
};

// Gives each task its awaiters: the tasks that wait for it or for one of its successors. `coexist` tells whether two
// tasks were in their recorded states at the same instant. False if the limit on edges was reached.
using Coexist = std::function<bool(const TaskEntry&, const TaskEntry&)>;
bool link_tasks(std::vector<TaskEntry>& entries, const Coexist& coexist);

}  // namespace pystack::python
