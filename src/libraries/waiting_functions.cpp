#include "libraries/waiting_functions.h"

#include <algorithm>
#include <array>

#include "base/source_path.h"

namespace pystack {
namespace {

using Kind = WaitKind;
using Row = WaitingFunction;

constexpr std::array kFunctions{
    Row{"threading.py", "wait", "Condition", Kind::Condition, "a condition"},
    Row{"threading.py", "wait", "Event", Kind::Event, "an event"},
    Row{"threading.py", "wait", "Barrier", Kind::Barrier, "a barrier"},
    Row{"threading.py", "acquire", "Semaphore", Kind::Semaphore, "a semaphore"},
    Row{"threading.py", "acquire", "_RLock", Kind::Lock, "a lock", "self._owner"},
    Row{"threading.py", "join", "Thread", Kind::Join, "the end of a thread", "self._ident"},
    Row{"threading.py", "_wait_for_tstate_lock", "Thread", Kind::Join, "the end of a thread", "self._ident"},
    Row{"threading.py", "_shutdown", "", Kind::Join, "the threads that are no daemons, before it exits"},
    Row{"queue.py", "get", "Queue", Kind::Queue, "an item from a queue"},
    Row{"queue.py", "put", "Queue", Kind::Queue, "room in a queue"},
    Row{"queue.py", "join", "Queue", Kind::Queue, "a queue to be worked off"},
    Row{"futures/_base.py", "result", "Future", Kind::Future, "a future"},
    Row{"futures/_base.py", "exception", "Future", Kind::Future, "a future"},
    Row{"futures/_base.py", "wait", "", Kind::Future, "futures"},
    Row{"futures/_base.py", "as_completed", "", Kind::Future, "futures"},
    Row{"multiprocessing/queues.py", "get", "Queue", Kind::Queue, "an item from a queue"},
    Row{"multiprocessing/queues.py", "get", "SimpleQueue", Kind::Queue, "an item from a queue"},
    Row{"multiprocessing/pool.py", "wait", "ApplyResult", Kind::Event, kJobOfProcessPool},
    Row{"multiprocessing/pool.py", "next", "IMapIterator", Kind::Condition, kJobOfProcessPool},
    Row{"subprocess.py", "wait", "Popen", Kind::Child, "", "self.pid"},
    Row{"subprocess.py", "communicate", "Popen", Kind::Child, "", "self.pid"},
    Row{"multiprocessing/popen_fork.py", "wait", "Popen", Kind::Child, "", "self.pid"},
    Row{"<frozen importlib._bootstrap>", "acquire", "_ModuleLock", Kind::Lock, "an import lock", "self.owner"},
    Row{"asyncio/locks.py", "acquire", "Lock", Kind::Lock, "a lock"},
    Row{"asyncio/locks.py", "acquire", "Semaphore", Kind::Semaphore, "a semaphore"},
    Row{"asyncio/locks.py", "wait", "Event", Kind::Event, "an event"},
    Row{"asyncio/locks.py", "wait", "Condition", Kind::Condition, "a condition"},
    Row{"asyncio/locks.py", "wait", "Barrier", Kind::Barrier, "a barrier"},
    Row{"asyncio/queues.py", "get", "Queue", Kind::Queue, "an item from a queue"},
    Row{"asyncio/queues.py", "put", "Queue", Kind::Queue, "room in a queue"},
    Row{"asyncio/queues.py", "join", "Queue", Kind::Queue, "a queue to be worked off"},
    Row{"asyncio/tasks.py", "sleep", "", Kind::Sleep, ""},
    Row{"asyncio/streams.py", "_wait_for_data", "", Kind::Io, "read", "self._transport._sock_fd"},
    Row{"asyncio/streams.py", "drain", "", Kind::Io, "write", "self._transport._sock_fd"},
    Row{"asyncio/selector_events.py", "sock_recv", "", Kind::Io, "recv", "sock"},
    Row{"asyncio/selector_events.py", "sock_recv_into", "", Kind::Io, "recv", "sock"},
    Row{"asyncio/selector_events.py", "sock_sendall", "", Kind::Io, "send", "sock"},
    Row{"asyncio/selector_events.py", "sock_connect", "", Kind::Io, "connect", "sock"},
    Row{"asyncio/selector_events.py", "sock_accept", "", Kind::Io, "accept", "sock"},
    Row{"asyncio/base_subprocess.py", "_wait", "", Kind::Child, "", "self._pid"},
    Row{"anyio/_backends/_asyncio.py", "acquire", "Lock", Kind::Lock, "a lock"},
    Row{"anyio/_backends/_asyncio.py", "acquire", "Semaphore", Kind::Semaphore, "a semaphore"},
    Row{"anyio/_backends/_asyncio.py", "acquire_on_behalf_of", "CapacityLimiter", Kind::Semaphore, "a limiter"},
    Row{"anyio/_backends/_asyncio.py", "run_sync_in_worker_thread", "", Kind::Future, "a job", "worker._ident"},
    Row{"gevent/hub.py", "sleep", "", Kind::Sleep, ""},
    Row{"gevent/thread.py", "acquire", "LockType", Kind::Lock, "a lock"},
    Row{"gevent/lock.py", "acquire", "RLock", Kind::Lock, "a lock"},
    Row{"gevent/_socketcommon.py", "recv", "", Kind::Io, "recv", "self._sock"},
    Row{"gevent/_socketcommon.py", "recv_into", "", Kind::Io, "recv", "self._sock"},
    Row{"gevent/_socketcommon.py", "send", "", Kind::Io, "send", "self._sock"},
};

// The functions above call into these files, which have no waiting function of their own.
constexpr std::array<std::string_view, 4> kHelperFiles{"multiprocessing/synchronize.py", "selectors.py",
                                                       "asyncio/futures.py", "multiprocessing/connection.py"};

}  // namespace

std::span<const WaitingFunction> waiting_functions() { return kFunctions; }

bool implements_waits(std::string_view file) {
  return std::any_of(kFunctions.begin(), kFunctions.end(), [&](const Row& row) { return is_file(file, row.file); }) ||
         std::any_of(kHelperFiles.begin(), kHelperFiles.end(),
                     [&](std::string_view end) { return is_file(file, end); });
}

}  // namespace pystack
