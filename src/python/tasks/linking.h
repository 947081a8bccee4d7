#pragma once

#include <functional>
#include <vector>

#include "python/tasks/task.h"

namespace pystack::python {

// A task, and what only the reading needs of it.
struct TaskEntry {
  Task task;
  Address awaited = 0;
  Address loop = 0;
  std::vector<Futures::Successor> successors;
  std::size_t first_read = 0, end_read = 0;
  int round = 0;
  bool is_in_c = false;  // Not written in Python.
  bool is_gone = false;
  bool is_settled = false;
};

// Gives each task its awaiters: those that wait on it, or on one of its successors. `coexist` tells whether two were
// as they were read at one time. False if it met the limit on edges.
using Coexist = std::function<bool(const TaskEntry&, const TaskEntry&)>;
bool link_tasks(std::vector<TaskEntry>& entries, const Coexist& coexist);

}  // namespace pystack::python
