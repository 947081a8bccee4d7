"""Has threads, locks, tasks and values of every kind that the sampler reads. Prints a line, and stands still."""

import asyncio
import collections
import contextlib
import ctypes
import dataclasses
import queue
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor


@dataclasses.dataclass
class Account:
    owner: str
    password: str
    history: list


class Slotted:
    __slots__ = ("first", "second")


def hold(first, second, barrier):
    with first:
        barrier.wait()
        with second:
            pass


def steps(inbox):
    yield from map(lambda _: inbox.get(), range(1))  # noqa: C417 - a call through C.


def values():
    numbers = [0, -1, 2**70, 1.5, True, None, (1, "a"), {1, 2}, frozenset("x"), range(3)]
    large, odd, url = 2**2000, 1j, "postgres://ann:hunter2@db/?token=" + "x" * 300
    headers, mapping = [("Authorization", "Bearer x")], collections.OrderedDict(a=1)
    texts = {"ascii": "abc", "latin": "é", "wide": "日本", "widest": "🔥", "bytes": b"\xff", "array": bytearray(3)}
    account, slotted, waiting = Account("ann", "hunter2", numbers), Slotted(), collections.deque([1])
    slotted.first = numbers
    numbers.append(numbers)

    others = large, odd, url, headers, mapping, queue

    def inner():
        return list(steps(queue.Queue())), texts, account, slotted, waiting, values, Account, others

    return inner()


async def locked(lock):
    async with lock:
        await asyncio.Event().wait()


async def stream():
    yield await asyncio.Queue().get()


async def consume():
    async for _ in stream():
        pass


async def grouped():
    if not hasattr(asyncio, "TaskGroup"):
        return
    async with asyncio.timeout(1e6), asyncio.TaskGroup() as group:
        group.create_task(asyncio.sleep(1e6))


async def first_of_two():
    for each in asyncio.as_completed([asyncio.sleep(1e6), asyncio.sleep(1e6)]):
        await each


async def receive(loop):
    near, far = socket.socketpair()
    near.setblocking(False)
    await loop.sock_recv(near, 1)
    far.close()


@contextlib.contextmanager
def guarded():
    with threading.Lock():
        yield


def suspend_greenlet():
    with contextlib.suppress(ImportError):
        import greenlet

        child = greenlet.greenlet(lambda: child.parent.switch())
        child.switch()
        return child


def keep_gil():
    """So that this thread is read as one that runs."""
    libc = ctypes.PyDLL(None)
    libc.write(1, b"\n", 1)
    yield libc.pause()


class Stuck:
    def __init__(self):
        self.steps = self.walked

    @property
    def walked(self):
        return [step for step in keep_gil()]  # noqa: C416 - a loop over a generator.


async def stand_still():
    await asyncio.sleep(0.3)
    with guarded():
        Stuck()


async def main():
    lock, loop = asyncio.Lock(), asyncio.get_running_loop()
    await asyncio.gather(
        stand_still(),
        grouped(),
        first_of_two(),
        receive(loop),
        asyncio.tasks._PyTask(locked(asyncio.Semaphore())),
        locked(lock),
        asyncio.wait_for(locked(lock), 1e6),
        asyncio.shield(consume()),
        asyncio.wait([asyncio.create_task(asyncio.sleep(1e6), name="sleeper")]),
        loop.run_in_executor(ThreadPoolExecutor(1), time.sleep, 1e6),
    )


one, other, both = threading.Lock(), threading.RLock(), threading.Barrier(2)
for job, arguments in (hold, (one, other, both)), (hold, (other, one, both)), (values, ()):
    threading.Thread(target=job, args=arguments, daemon=True).start()
threading.Thread(target=threading.current_thread().join, daemon=True).start()
suspended = suspend_greenlet()
asyncio.run(main())
