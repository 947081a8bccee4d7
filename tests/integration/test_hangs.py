"""Each way to prove a hang, beside its nearest twin in which something could still end the wait."""

import os

import pytest
from hangs import hung, judge, settled
from harness import SERVERS, named, on

SOME = "3.8", "3.11", "3.14", "3.14t"

# Each of these could end any wait in its process.
RESCUES = {
    "thread": "spawn('watchdog', block)",
    "handler": "import signal; signal.signal(signal.SIGTERM, lambda *_: sys.exit())",
}
rescued = pytest.mark.parametrize("rescue", RESCUES.values(), ids=RESCUES.keys())

FILE_LOCKS = """
    import fcntl, struct
    def take(name):
        file = open(name, "w")
        {take}
        return file
    ours, theirs = os.pipe(), os.pipe()
    child = os.fork()
    held = take("stock" if child else "ledger")
    os.write((ours if child else theirs)[1], b".")
    os.read((theirs if child else ours)[0], 1)
    {rescue}
    if child: ready(child=child)
    take("ledger" if child else "stock")
"""
FLOCK = "fcntl.flock(file, fcntl.LOCK_EX)"
OFD_LOCK = "fcntl.fcntl(file, 38, struct.pack('hhqqi4x', fcntl.F_WRLCK, 0, 0, 0, 0))"


@pytest.mark.parametrize("take", [FLOCK, OFD_LOCK], ids=["flock", "ofd"])
def test_file_locks_that_are_taken_in_two_orders(lab, take):
    dump = hung(lab, FILE_LOCKS.format(take=take, rescue=""), "Deadlock", "/stock", "/ledger")
    assert dump["deadlocks"] == [[dump["pid"], dump["child"]]]
    (parent,), (child,) = dump["processes"], dump["related"]
    assert parent["deadlocks"] == []
    wait = parent["threads"][0]["waits_for"]
    assert (wait["held_by"], wait["held_by_pid"], wait["through"]) == (child["pid"], child["pid"], "file_lock")


@rescued
def test_file_locks_that_something_could_still_release(lab, rescue):
    dump = settled(lab, FILE_LOCKS.format(take=FLOCK, rescue=rescue))
    assert dump["status"] == "suspect" and "/ledger, locked by process" in dump["text"]


def test_a_posix_lock_names_its_holder(lab):
    source = """
        import fcntl
        file = open("spool", "w")
        fcntl.lockf(file, fcntl.LOCK_EX)
        def compact(): time.sleep(1e6)
        if child := os.fork():
            ready(child=child)
            compact()
        fcntl.lockf(file, fcntl.LOCK_EX)
    """
    dump = settled(lab, source, "-s")
    assert dump["processes"][1]["threads"][0]["waits_for"]["held_by_pid"] == dump["pid"]
    assert dump["status"] == "suspect" and "in compact. Behind it, MainThread waits in fcntl" in dump["first"]


FULL_PIPE = """
    import subprocess
    child = subprocess.Popen({command}, stdout=subprocess.PIPE)
    {rescue}
    ready(child=child.pid)
    child.wait()
"""


@on(*SOME)
def test_a_child_that_is_not_python_fills_its_pipe(lab):
    dump = hung(lab, FULL_PIPE.format(command=["yes"], rescue=""), "Deadlock", "(yes) waits in write on pipe")
    assert dump["deadlocks"] == [[dump["pid"], dump["child"]]]
    assert [(other["pid"], other["python"]) for other in dump["related"]] == [(dump["child"], None)]


def test_a_shell_between_the_two_is_part_of_the_cycle(lab):
    dump = hung(lab, FULL_PIPE.format(command=["sh", "-c", "yes; true"], rescue=""), "(sh -c", "(yes)")
    assert len(dump["deadlocks"][0]) == 3


@rescued
def test_a_full_pipe_that_something_could_still_read(lab, rescue):
    dump = settled(lab, FULL_PIPE.format(command=["yes"], rescue=rescue))
    assert dump["status"] == "suspect" and dump["first"].startswith("Cycle of waits") and "(yes)" in dump["first"]


def test_a_child_that_only_takes_its_time(lab):
    assert settled(lab, FULL_PIPE.format(command=["sleep", "1000"], rescue=""))["status"] == "healthy"


BOTH_RECEIVE = """
    import socket
    ends = socket.socketpair()
    child = os.fork()
    own = ends[bool(child)]
    ends[not child].close()
    own.settimeout({timeout})
    if child: ready(child=child)
    own.recv(1)
"""


def test_both_ends_of_a_socket_pair_wait_to_receive(lab):
    dump = hung(lab, BOTH_RECEIVE.format(timeout=None), "Deadlock", "whose other end is in process")
    assert dump["processes"][0]["threads"][0]["waits_for"]["held_by_pid"] == dump["child"]


def test_both_ends_wait_with_a_time_out(lab):
    assert settled(lab, BOTH_RECEIVE.format(timeout=1000))["processes"][0]["threads"][0]["waits_for"]["timed"]


def test_both_ends_wait_with_a_time_out_that_the_kernel_does_not_show(lab):
    option = "own.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, (1000).to_bytes(16, 'little'))"
    settled(lab, BOTH_RECEIVE.replace("own.settimeout({timeout})", option))


def test_a_child_whose_input_was_not_closed(lab):
    source = """
        import subprocess
        child = subprocess.Popen(["sort"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        ready()
        child.stdout.read()
    """
    assert settled(lab, source)["first"].startswith("Cycle of waits")


def test_a_child_that_is_stopped(lab):
    dump = settled(lab, FULL_PIPE.format(command=["sleep", "1000"], rescue="child.send_signal(19)"))
    assert dump["status"] == "suspect" and dump["first"].startswith(f"Process {dump['child']}: Stopped by a signal")


def test_a_standby_waits_for_the_lock_of_an_idle_leader(lab):
    source = """
        import fcntl, socket
        def lead(file):
            fcntl.flock(file, fcntl.LOCK_EX)
            if not os.fork(): file.close(), ready(), lead(open("leader", "w"))
            socket.create_server(("127.0.0.1", 0)).accept()
        lead(open("leader", "w"))
    """
    assert settled(lab, source, "-s")["status"] == "healthy"


def test_a_named_semaphore_that_another_program_may_post(lab):
    name = f"/pystack-test-{os.getpid()}"
    source = f"""
        import ctypes
        libc = ctypes.CDLL(None)
        libc.sem_open.restype = ctypes.c_void_p
        jobs = ctypes.c_void_p(libc.sem_open(b"{name}", os.O_CREAT, 0o600, 0))
        ready()
        libc.sem_wait(jobs)
    """
    try:
        settled(lab, source)
    finally:
        os.unlink(f"/dev/shm/sem.{name[1:]}")


def test_a_barrier_that_lacks_a_party_is_no_cycle(lab):
    source = """
        import multiprocessing
        context = multiprocessing.get_context("fork")
        barrier = context.Barrier(3)
        def meet(): barrier.wait()
        workers = [context.Process(target=meet) for _ in range(2)]
        for worker in workers: worker.start()
        ready()
        workers[0].join()
    """
    dump = hung(lab, source)
    assert "in meet" in dump["first"] and dump["deadlocks"] == []


JOIN_BEFORE_GET = """
    import multiprocessing
    context = multiprocessing.get_context("fork")
    rows = context.Queue()
    job = context.Process(target=rows.put, args=(bytes(1 << 20),))
    job.start()
    ready()
    job.join({timeout})
"""


@on(*SOME)
def test_a_child_cannot_end_until_its_queue_is_read(lab):
    dump = hung(lab, JOIN_BEFORE_GET.format(timeout=None), "QueueFeederThread waits in write on pipe")
    assert len(dump["deadlocks"][0]) == 3


def test_a_join_of_such_a_child_with_a_time_out(lab):
    assert "(with a time-out)" in settled(lab, JOIN_BEFORE_GET.format(timeout=1000))["text"]


def test_a_worker_without_work_whose_parent_waits_for_it(lab):
    source = """
        import multiprocessing
        context = multiprocessing.get_context("fork")
        jobs = context.Queue()
        def work_off():
            while True: jobs.get()
        workers = [context.Process(target=work_off) for _ in range(3)]
        for worker in workers: worker.start()
        spawn("producer", block)
        ready()
        workers[0].join()
    """
    assert settled(lab, source, "-s")["status"] == "healthy"


SHARED_LOCKS = """
    import multiprocessing
    def move(first, second, both):
        spawn("heartbeat", block)
        with first:
            both.wait()
            with second: pass
    if __name__ == "__main__":
        context = multiprocessing.get_context("{method}")
        a, b, both = context.{kind}(), context.{kind}(), context.Barrier(2)
        child = context.Process(target=move, args=(b, a, both))
        child.start()
        ready(child=child.pid)
        move(a, b, both)
"""


@on("3.8", "3.14")
@pytest.mark.parametrize(("method", "kind"), [("fork", "Lock"), ("spawn", "RLock")])
def test_locks_of_multiprocessing_in_two_orders(lab, method, kind):
    dump = hung(lab, SHARED_LOCKS.format(method=method, kind=kind), "Deadlock", "held in process")
    assert dump["deadlocks"] == [[dump["pid"], dump["child"]]]
    assert dump["processes"][0]["threads"][0]["waits_for"]["held_by"] == dump["child"]


def test_semaphores_of_multiprocessing_that_another_thread_could_release(lab):
    settled(lab, SHARED_LOCKS.format(method="fork", kind="Semaphore"))


HELD_AT_FORK = """
    registry, taken = threading.{kind}(), threading.Event()
    def scan():
        with registry:
            taken.set()
            block()
    spawn("scanner", scan)
    taken.wait()
    def export():
        {rescue}
        with registry: pass
    if child := os.fork():
        ready()
        os.wait()
    export()
"""


@on(*SOME)
def test_a_lock_that_was_held_at_a_fork(lab):
    dump = hung(lab, HELD_AT_FORK.format(kind="Lock", rescue=""), "held at the fork", "in export", flags=["-s"])
    assert [thread["never_wakes"] for process in dump["processes"] for thread in process["threads"]] == [0, 0, 1]


def test_the_parent_leads_to_it_without_subprocesses(lab):
    dump = settled(lab, HELD_AT_FORK.format(kind="Lock", rescue=RESCUES["thread"]))
    assert dump["status"] == "suspect" and "in export. The process is a fork" in dump["first"]


def test_only_its_owner_could_release_an_rlock(lab):
    hung(lab, HELD_AT_FORK.format(kind="RLock", rescue=RESCUES["handler"]), "left behind at the fork", flags=["-s"])


@on("3.9", "3.14")
def test_the_lock_of_a_stream_that_was_held_at_a_fork(lab):
    source = """
        log = open(os.pipe()[1], "wb")
        spawn("logger", log.write, bytes(1 << 20))
        settle()
        def export(): log.write(b"start")
        if os.fork():
            ready()
            block()
        export()
    """
    hung(lab, source, "held at the fork", "in export", flags=["-s"])


OWN_QUEUE = """
    from concurrent.futures import ThreadPoolExecutor
    pool, all_in = ThreadPoolExecutor({workers}), threading.Barrier({workers})
    def merge(number):
        all_in.wait()
        if number < {waiting}: pool.submit(int).result({timeout})
        else: block()
    for number in range({workers}): pool.submit(merge, number)
    ready()
    block()
"""


@on(*SOME, "3.13")
@pytest.mark.parametrize("workers", [1, 3])
def test_every_worker_waits_for_a_job_in_its_own_queue(lab, workers):
    source = OWN_QUEUE.format(workers=workers, waiting=workers, timeout=None)
    dump = hung(lab, source, "Deadlock", "queue of a thread pool", "in merge")
    assert [thread["never_wakes"] for thread in dump["processes"][0]["threads"]] == [False] + [True] * workers
    assert [len(cycle) for cycle in dump["deadlocks"]] == [workers]


@pytest.mark.parametrize(("waiting", "timeout"), [(2, None), (3, 1000)])
def test_a_worker_that_will_be_free_again(lab, waiting, timeout):
    dump = settled(lab, OWN_QUEUE.format(workers=3, waiting=waiting, timeout=timeout))
    assert (
        dump["status"] == "suspect" and ("in merge" if timeout else "in block. Behind it, 2 threads") in dump["first"]
    )


POOL_JOB = """
    import multiprocessing
    def resize(): {job}
    pool = multiprocessing.get_context("fork").Pool(2)
    result = pool.apply_async(resize)
    ready()
    result.get()
"""


@on("3.9", "3.14")
def test_a_job_that_was_lost_with_its_worker(lab):
    assert "No worker has that job" in hung(lab, POOL_JOB.format(job="os.kill(os.getpid(), 9)"))["first"]


def test_a_job_that_a_worker_still_has(lab):
    dump = settled(lab, POOL_JOB.format(job="block()"))
    assert dump["status"] == "suspect" and "in block" in dump["first"]
    assert f"Process {dump['pid']}" not in dump["first"]


MUTEX = """
    import ctypes
    libc, mutex, taken = ctypes.{library}(None), ctypes.create_string_buffer(64), threading.Event()
    def flush():
        libc.pthread_mutex_lock(mutex)
        taken.set()
        while True: time.sleep({pause})
    flusher = spawn("flusher", flush)
    taken.wait()
    ready(flusher=flusher.native_id)
    libc.pthread_mutex_lock(mutex)
"""


@on("3.8", "3.14")
def test_a_native_mutex_whose_holder_needs_the_gil(lab):
    dump = hung(lab, MUTEX.format(library="PyDLL", pause=0.01), "mutex of native code held by flusher", "the GIL")
    assert dump["deadlocks"] == dump["processes"][0]["deadlocks"] == [[dump["pid"], dump["flusher"]]]


def test_a_native_mutex_whose_holder_sleeps(lab):
    dump = settled(lab, MUTEX.format(library="CDLL", pause=1000))
    assert dump["processes"][0]["threads"][0]["waits_for"]["held_by"] == dump["flusher"]
    assert dump["status"] == "suspect" and "flusher waits in a sleep" in dump["first"]


ALONE = """
    import asyncio, queue
    async def forever(): await asyncio.Event().wait()
    def serve(): {wait}
    {rescue}
    ready()
    serve()
"""
WAITS = ["queue.Queue().get()", "threading.Event().wait()", "os.read(os.pipe()[0], 1)", "asyncio.run(forever())"]


@on("3.8", "3.14")
@pytest.mark.parametrize("wait", WAITS)
def test_nobody_is_left(lab, wait):
    dump = hung(lab, ALONE.format(wait=wait, rescue=""), "Hung for good", "is left")
    (process,) = dump["processes"]
    assert all(waiter["never_wakes"] for waiter in process["threads"] + process["tasks"])
    assert ("in forever" if process["tasks"] else "in serve") in dump["first"]
    assert judge(lab, "--pid", dump["pid"], "--for", 0, "--fail-on-hang", exits=1)["deadlocks"] == []


@rescued
@pytest.mark.parametrize("wait", WAITS)
def test_somebody_is_left(lab, wait, rescue):
    assert settled(lab, ALONE.format(wait=wait, rescue=rescue), "--fail-on-hang")["status"] == "healthy"


@pytest.mark.parametrize(
    "wait",
    [
        "import signal; signal.alarm(1000); queue.Queue().get()",
        "queue.Queue().get(timeout=1000)",
        "asyncio.run(asyncio.wait_for(forever(), 1000))",
        "sys.stdin.read()",
    ],
)
def test_a_time_out_or_another_process_is_left(lab, wait):
    target = lab.start(ALONE.format(wait=wait, rescue=""))
    assert judge(lab, "--pid", target.pid, "--for", "0.2")["status"] == "healthy"


@pytest.mark.parametrize(("call", "status"), [("sleep", "healthy"), ("pause", "hung")])
def test_a_thread_without_python_counts_if_it_can_wake(lab, call, status):
    start = "import ctypes; c = ctypes.CDLL(None); c.pthread_create(ctypes.byref(ctypes.c_long()), None, c.{}, 1000)"
    source = ALONE.format(wait=WAITS[0], rescue=start.format(call))
    assert (hung if status == "hung" else settled)(lab, source)["status"] == status


THREADSAFE = """
    import asyncio
    gate = threading.Lock()
    async def save():
        with gate: pass
    def submit(loop):
        with gate: asyncio.run_coroutine_threadsafe(save(), loop).result({timeout})
    async def main():
        spawn("heartbeat", block)
        ready()
        {call}
        await asyncio.sleep(1e6)
    asyncio.run(main())
"""
ON_THE_LOOP = "submit(asyncio.get_running_loop())"


@on(*SOME)
def test_a_loop_s_own_thread_waits_for_a_coroutine_on_it(lab):
    hung(lab, THREADSAFE.format(call=ON_THE_LOOP, timeout=None), "Deadlock", "yet to start on an event loop")


@on("3.9", "3.14")
def test_a_thread_waits_for_a_coroutine_that_wants_its_lock(lab):
    call = "spawn('client', submit, asyncio.get_running_loop())"
    hung(lab, THREADSAFE.format(call=call, timeout=None), "Deadlock", "client waits for a future that task")


def test_a_wait_for_a_coroutine_with_a_time_out(lab):
    assert settled(lab, THREADSAFE.format(call=ON_THE_LOOP, timeout=1000))["status"] == "suspect"


@on(SERVERS)
def test_gevent_s_join_leads_to_the_greenlet(lab):
    target = lab.start("""
        import gevent
        def fetch(): gevent.sleep(1e6)
        def handle(): gevent.spawn(fetch).join()
        handler = gevent.spawn(handle)
        gevent.sleep(0.01)
        ready(handler=hex(id(handler)))
        gevent.sleep(1e6)
    """)
    tasks = lab.dump(target.pid)["tasks"]
    (fetcher,) = (task for task in tasks if any(frame["function"] == "fetch" for frame in task["frames"]))
    (handler,) = (task for task in tasks if task["id"] == target.truth["handler"])
    assert fetcher["awaited_by"] == [handler["id"]] and handler["waits_for"]["held_by_task"] == fetcher["id"]


@on("3.9", "3.14")
def test_a_signal_handler_wants_the_lock_of_its_own_thread(lab):
    source = """
        import signal
        settings = threading.Lock()
        def reload(number, frame):
            with settings: pass
        signal.signal(signal.SIGHUP, reload)
        ready()
        with settings:
            signal.raise_signal(signal.SIGHUP)
    """
    hung(lab, source, "in a signal handler for a lock held by itself")


@on("3.9", "3.12", "3.14")
def test_shutdown_waits_for_a_daemon_thread(lab):
    source = """
        class Client:
            def __init__(self):
                self.lock = lock = threading.Lock()
                # A function of this module would keep the client alive through its globals.
                spawn("sender", exec, "with lock:\\n while True: sleep(0.001)", {"sleep": time.sleep, "lock": lock})
                while not lock.locked(): time.sleep(0.001)
            def __del__(self): self.lock.acquire()
        client = Client()
        ready()
    """
    dump = hung(lab, source)
    assert "__del__" in dump["first"] and "stops daemon threads" in dump["first"]


def test_a_grandchild_keeps_the_pipe_of_a_child_that_has_ended(lab):
    source = """
        import subprocess
        ready()
        subprocess.check_output(["sh", "-c", "sleep 1000 &"])
    """
    dump = settled(lab, source)
    assert dump["status"] == "suspect" and "which has ended, and for its pipe, kept open by process" in dump["text"]
    assert "(sleep 1000)" in dump["first"]


def test_a_tcp_wait_shows_its_port_and_its_local_peer(lab):
    source = """
        import socket
        listener = socket.create_server(("127.0.0.1", 0))
        def answer(connection): block()
        if not (child := os.fork()): answer(listener.accept())
        client = socket.create_connection(listener.getsockname())
        ready(child=child, port=client.getsockname()[1])
        client.recv(1)
    """
    dump = settled(lab, source)
    wait = named(dump["processes"][0]["threads"], "MainThread")["waits_for"]
    assert (wait["local_port"], wait["held_by_pid"]) == (dump["port"], dump["child"])
    assert dump["status"] == "suspect" and f"from port {dump['port']}" in dump["text"]
    assert dump["first"].startswith(f"Process {dump['child']}: Stuck for")
    text = lab.run("dump", "--pid", dump["pid"], "--for", "0.2")[0]
    assert f'Thread {dump["child"]} "MainThread" of process {dump["child"]}' in text and "in answer" in text
