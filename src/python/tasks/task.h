#pragma once

#include <optional>
#include <string>
#include <vector>

#include "python/inspect/waits.h"
#include "python/runtime/thread.h"
#include "python/tasks/futures.h"

namespace pystack::python {

struct Awaiter {
  std::uint32_t task;  // An index in the same list of tasks.
  Dependency dependency;
  bool cancels = false;  // Cancelling the awaiter cancels the task. If the dependency is Timed, so does the time-out.
};

// An asyncio task that is not done, or a suspended greenlet.
struct Task {
  Address address = 0;
  std::string name;
  bool is_greenlet = false;
  bool is_running = false;
  const Thread* thread = nullptr;  // The thread that runs its event loop, if that is known.
  std::vector<LiveFrame> frames;   // Outermost first.
  std::optional<Wait> wait;        // Nothing while it runs, or if it could not be read.
  Holdings holdings;
  std::vector<Awaiter> awaiters;  // The strongest dependency first.
  const char* error = nullptr;    // Why `frames` may be incomplete.
  bool lacks_awaiter = false;     // It has an awaiter, but the two could not be read in a consistent state.
};

struct TaskList {
  std::vector<Task> tasks;
  std::vector<const char*> warnings;
  std::size_t missed = 0;  // Tasks that changed while they were read, and ended before they could be read again.
};

}  // namespace pystack::python
