#pragma once

#include <vector>

#include "python/tasks/task.h"

namespace pystack::python {

// Makes each greenlet that is in gevent's `join` an awaiter of the greenlet that it joins. The greenlets are those of
// `tasks` from `first` on.
void link_joiners(const Objects& objects, std::vector<Task>& tasks, std::size_t first);

}  // namespace pystack::python
