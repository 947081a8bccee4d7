#pragma once

#include <optional>
#include <span>
#include <vector>

#include "python/inspect/inspector.h"

// Who waits for a connection pool or an executor, and who keeps it busy. Frames are outermost first.
namespace pystack::python {

// For a stack that waits in a queue: the wait for the connection pool that this queue belongs to.
std::optional<Wait> wait_for_connection(const Variables& variables, std::span<const LiveFrame> frames);

// The pools from which the stack's variables and `with` statements have a connection.
std::vector<Address> pools_leased_by(Inspector& inspector, std::span<const LiveFrame> frames);

// A `ThreadPoolExecutor`, as one of its workers shows it.
struct Executor {
  Address queue = 0;
  std::uint64_t most_workers = 0;  // 0 once the executor itself is gone, and so can start no further worker.
};

std::optional<Executor> executor_served_by(const Variables& variables, std::span<const LiveFrame> frames);

// The futures of the jobs that no worker has begun.
std::vector<Address> queued_futures(const Objects& objects, const Executor& executor);

// The futures of `run_coroutine_threadsafe` whose tasks the event loop on this stack has yet to create.
std::vector<Address> futures_scheduled_on(Inspector& inspector, std::span<const LiveFrame> frames);

}  // namespace pystack::python
