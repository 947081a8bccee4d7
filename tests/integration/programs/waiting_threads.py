"""Parks a thread in each kind of wait, and in each trap that could name a wrong holder."""

import concurrent.futures
import contextlib
import queue
import select
import socket
import subprocess
from threading import Barrier, Condition, Event, Lock, RLock, Semaphore

from support import block, os, report_when_settled, settle, spawn

WAITS = {}
DETAILS = {}


def waiter(name, wait, function, *arguments, detail=None):
    WAITS[name] = [*wait, None, None][:3]
    if detail:
        DETAILS[name] = detail
    return spawn(name, function, *arguments)


def hold(manager, then=block):
    with manager:
        then()


def hold_deep_inside(lock):
    for _ in range(1):
        with open(os.devnull), lock:
            try:
                raise KeyError
            except KeyError as error:
                try:
                    block(error)
                finally:
                    pass


def held_earlier(first, lock):
    with first:
        with lock:
            pass
        block()


def catches_after(lock):
    try:
        with lock:
            raise KeyError
    except KeyError:
        block(lock)


def release_by_hand(lock):
    with lock:
        lock.release()
        block()


@contextlib.contextmanager
def locked(lock):
    with lock:
        yield


def cross(first, second, both, timeout=-1):
    with first:
        both.wait()
        second.acquire(timeout=timeout)


def in_condition(condition):
    with condition:
        condition.wait()


names = ["plain", "deep", "earlier", "caught", "wrapped", "released", "orphan", "twice", "a", "b", "c", "d", "joint"]
lock = {name: Lock() for name in names}
reentrant, condition, pool = RLock(), Condition(Lock()), Semaphore(1)
holder = spawn("holder", hold, lock["plain"])
spawn("deep holder", hold_deep_inside, lock["deep"])
spawn("earlier holder", held_earlier, Lock(), lock["earlier"])
spawn("catcher", catches_after, lock["caught"])
spawn("wrapped holder", hold, locked(lock["wrapped"]))
spawn("releaser", release_by_hand, lock["released"])
spawn("owner", lambda: block(reentrant.acquire()))
spawn("onlooker", block, lock["orphan"])
spawn("pool user", hold, pool)
waiter("in condition", ["condition"], in_condition, condition)
settle()
for name in ("earlier", "caught", "orphan"):
    lock[name].acquire()
spawn("notifier", hold, condition)
spawn("second holder", hold, lock["released"])
settle()

waiter("by with", ["lock", "holder", "inferred"], hold, lock["plain"])
waiter("by acquire", ["lock", "holder", "inferred"], lambda: lock["plain"].acquire())
waiter("by target", ["lock", "holder", "inferred"], lock["plain"].acquire)
waiter("behind deep", ["lock", "deep holder", "inferred"], hold, lock["deep"])
waiter("behind wrapped", ["lock", "wrapped holder", "inferred"], hold, lock["wrapped"])
waiter("behind condition", ["lock", "notifier", "inferred"], hold, condition)
waiter("behind owner", ["lock", "owner", "recorded"], hold, reentrant)
for name in ("earlier", "caught", "orphan", "released"):
    waiter(f"behind {name}", ["lock"], hold, lock[name])
waiter("behind pool", ["semaphore", "pool user", "inferred"], hold, pool)

crossing, patience = Barrier(2), Barrier(2)
waiter("crossed 1", ["lock", "crossed 2", "inferred"], cross, lock["a"], lock["b"], crossing)
waiter("crossed 2", ["lock", "crossed 1", "inferred"], cross, lock["b"], lock["a"], crossing)
waiter("patient 1", ["lock", "patient 2", "inferred"], cross, lock["c"], lock["d"], patience, 1e6)
waiter("patient 2", ["lock", "patient 1", "inferred"], cross, lock["d"], lock["c"], patience)
waiter("reentering", ["lock", "reentering", "inferred"], hold, lock["twice"], lambda: hold(lock["twice"]))
joined = lambda: waiter("joined", ["lock", "joiner", "inferred"], hold, lock["joint"]).join()  # noqa: E731
waiter("joiner", ["join", "joined", "recorded"], hold, lock["joint"], joined)

full = queue.Queue(1)
full.put(None)
waiter("on event", ["event"], Event().wait)
waiter("on barrier", ["barrier"], Barrier(2).wait)
waiter("getter", ["queue"], queue.Queue().get, detail="an item")
waiter("putter", ["queue"], full.put, None, detail="room")
waiter("simple getter", ["queue"], queue.SimpleQueue().get)
waiter("sleeper", ["sleep"], block)
executor = concurrent.futures.ThreadPoolExecutor(thread_name_prefix="pool")
waiter("on future", ["future", "pool_0", "inferred"], executor.submit(block).result)

child = subprocess.Popen(["sleep", "1e6"])
waiter("parent", ["child"], child.wait, detail=f"process {child.pid} (sleep 1e6)")
server = socket.create_server(("127.0.0.1", 0))
address = f"127.0.0.1:{server.getsockname()[1]}"
clients = [socket.create_connection(server.getsockname()) for _ in range(3)]
accepted = [server.accept() for _ in clients]
clients[1].settimeout(1e6)
waiter("acceptor", ["io"], server.accept, detail=f"accept on TCP socket listening on {address}")
waiter("receiver", ["io"], clients[0].recv, 1, detail=f"recv on TCP socket to {address}")
waiter("poller", ["io"], clients[1].recv, 1, detail=f"poll on TCP socket to {address}")
waiter("selector", ["io"], select.select, [clients[2]], [], [], detail=f"select on TCP socket to {address}")
os.mkfifo("fifo")
waiter("reader", ["io"], os.read, os.open("fifo", os.O_RDWR), 1, detail=f"read on {os.path.abspath('fifo')}")
report_when_settled(waits=WAITS, details=DETAILS)
