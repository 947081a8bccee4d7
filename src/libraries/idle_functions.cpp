#include "libraries/idle_functions.h"

#include <algorithm>
#include <array>

#include "base/source_path.h"

namespace pystack {
namespace {

struct Row {
  std::string_view file;  // The end of its `co_filename`.
  std::string_view name;
};

constexpr std::array kFunctions{
    // Event loops. That of uvloop has no frames, so it waits in the function that started it.
    Row{"asyncio/base_events.py", "_run_once"},
    Row{"asyncio/runners.py", "run"},
    Row{"gevent/hub.py", "run"},
    Row{"kombu/asynchronous/hub.py", "create_loop"},
    Row{"celery/worker/loops.py", "synloop"},
    Row{"celery/worker/loops.py", "_loop_cycle"},
    Row{"celery/utils/timer2.py", "run"},

    // Servers.
    Row{"socket.py", "accept"},
    Row{"socketserver.py", "serve_forever"},
    Row{"asyncio/base_events.py", "serve_forever"},
    Row{"asyncio/selector_events.py", "sock_accept"},
    Row{"gevent/baseserver.py", "serve_forever"},
    Row{"gunicorn/workers/sync.py", "wait"},
    Row{"gunicorn/workers/gthread.py", "run"},
    Row{"gunicorn/workers/gthread.py", "wait_for_and_dispatch_events"},
    Row{"gunicorn/workers/ggevent.py", "run"},
    Row{"uvicorn/server.py", "main_loop"},
    Row{"uvicorn/lifespan/on.py", "receive"},

    // The workers of pools.
    Row{"concurrent/futures/thread.py", "_worker"},
    Row{"concurrent/futures/process.py", "_process_worker"},
    Row{"multiprocessing/pool.py", "worker"},
    Row{"anyio/_backends/_asyncio.py", "run"},
    Row{"gevent/threadpool.py", "run"},
    Row{"billiard/pool.py", "receive"},
    Row{"billiard/pool.py", "_recv"},
    Row{"xdist/remote.py", "get"},
    Row{"distributed/threadpoolexecutor.py", "_worker"},
    Row{"torch/utils/data/_utils/worker.py", "_worker_loop"},
    Row{"torch/utils/data/_utils/pin_memory.py", "do_one_step"},

    // Masters, and the threads that serve a pool or a connection.
    Row{"gunicorn/arbiter.py", "sleep"},
    Row{"gunicorn/arbiter.py", "wait_for_signals"},
    Row{"uvicorn/supervisors/multiprocess.py", "run"},
    Row{"uvicorn/supervisors/multiprocess.py", "pong"},
    Row{"concurrent/futures/process.py", "wait_result_broken_or_wakeup"},
    Row{"concurrent/futures/process.py", "_queue_management_worker"},
    Row{"multiprocessing/pool.py", "_wait_for_updates"},
    Row{"multiprocessing/pool.py", "_handle_tasks"},
    Row{"multiprocessing/pool.py", "_handle_results"},
    Row{"billiard/pool.py", "body"},
    Row{"billiard/pool.py", "_poll_result"},
    Row{"multiprocessing/queues.py", "_feed"},
    Row{"multiprocessing/resource_tracker.py", "main"},
    Row{"multiprocessing/forkserver.py", "main"},
    Row{"distributed/process.py", "_watch_message_queue"},
    Row{"distributed/process.py", "_watch_process"},
    Row{"distributed/process.py", "monitor_parent"},
    Row{"distributed/nanny.py", "watch_stop_q"},
    Row{"xdist/dsession.py", "loop_once"},
    Row{"execnet/gateway_base.py", "_thread_receiver"},

    // The threads that serve a Jupyter kernel or IPython.
    Row{"ipykernel/heartbeat.py", "run"},
    Row{"ipykernel/iostream.py", "_watch_pipe_fd"},
    Row{"ipykernel/parentpoller.py", "run"},
    Row{"IPython/core/history.py", "run"},
    Row{"zmq/utils/garbage.py", "run"},
};

constexpr std::array<std::string_view, 23> kHelperFiles{
    "threading.py",
    "queue.py",
    "selectors.py",
    "concurrent/futures/_base.py",
    "multiprocessing/connection.py",
    "multiprocessing/popen_fork.py",
    "multiprocessing/process.py",
    "multiprocessing/queues.py",
    "multiprocessing/synchronize.py",
    "asyncio/tasks.py",
    "asyncio/queues.py",
    "asyncio/futures.py",
    "asyncio/windows_events.py",
    "gevent/hub.py",
    "gevent/event.py",
    "billiard/queues.py",
    "billiard/connection.py",
    "billiard/synchronize.py",
    "kombu/utils/eventio.py",
    "kombu/connection.py",
    "kombu/transport/virtual/base.py",
    "execnet/gateway_base.py",
    "zmq/sugar/__init__.py",
};

}  // namespace

bool waits_for_work_in(std::string_view file, std::string_view name) {
  const auto is_it = [&](const Row& row) { return row.name == name && is_file(file, row.file); };
  return std::any_of(kFunctions.begin(), kFunctions.end(), is_it) && is_in_library(file);
}

bool serves_idle_functions(std::string_view file) {
  const auto is_it = [&](std::string_view end) { return is_file(file, end); };
  return std::any_of(kHelperFiles.begin(), kHelperFiles.end(), is_it) && is_in_library(file);
}

bool serves_request_in(std::string_view file, std::string_view name) {
  constexpr std::array kServers{Row{"http/server.py", "handle_one_request"}, Row{"wsgiref/handlers.py", "run"},
                                Row{"gunicorn/workers/sync.py", "handle_request"}};
  return std::ranges::any_of(kServers, [&](const Row& row) { return row.name == name && is_file(file, row.file); });
}

bool waits_for_ranks_in(std::string_view file) { return is_file(file, "torch/distributed/distributed_c10d.py"); }

}  // namespace pystack
