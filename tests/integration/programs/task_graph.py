"""Parks tasks under every way to await, and reports each one's frames and the edges that it built."""

import asyncio
import contextlib
import functools
import gc
import types

from support import block, os, ready, spawn, sys, threading, time

TASKS = {}
EDGES = {}


def start(name, coroutine, *awaiters, kind=None):
    TASKS[name] = (kind or asyncio.Task)(coroutine, name=name)
    EDGES[name] = sorted(awaiters)
    return TASKS[name]


async def idle():
    await asyncio.sleep(1e6)


def child(name, *awaiters, **options):
    return start(name, idle(), *awaiters, **options)


async def direct():
    await child("direct child", "direct")


async def gathers():
    inner = asyncio.gather(child("gathered deeper", "gathers"), asyncio.shield(child("gathered shield", "gathers")))
    await asyncio.gather(child("gathered", "gathers"), inner)


async def waits():
    await asyncio.wait([child("waited 1", "waits"), child("waited 2", "waits")], timeout=1e6)


async def waits_for():
    await asyncio.wait_for(child("waited for", "waits_for"), 1e6)


async def shields():
    await asyncio.shield(child("shielded", "shields"))


async def completes():
    for next_one in asyncio.as_completed([child("completing 1", "completes"), child("completing 2", "completes")]):
        await next_one


async def groups():
    async with asyncio.TaskGroup() as group:
        TASKS["grouped"] = group.create_task(idle(), name="grouped")
        EDGES["grouped"] = ["groups"]


async def stays_in_group():
    async with asyncio.TaskGroup() as group:
        TASKS["grouped early"] = group.create_task(idle(), name="grouped early")
        EDGES["grouped early"] = ["stays_in_group"]
        await idle()


async def gave_up():
    """It once awaited these, and no longer does."""
    await asyncio.wait([child("given up")], timeout=0.001)
    await idle()


async def only_starts():
    keeps = child("only started")  # noqa: F841
    await idle()


async def follows(name):
    await TASKS[name]


async def produce():
    yield await idle()


async def iterates():
    async for _ in produce():
        pass


async def closes():
    async def stubborn():
        try:
            yield
        finally:
            await idle()

    generator = stubborn()
    await generator.asend(None)
    await generator.aclose()


async def enters():
    @contextlib.asynccontextmanager
    async def slow():
        yield await idle()

    async with slow():
        pass


class Custom:
    def __await__(self):
        return idle().__await__()


@types.coroutine
def old_style():
    yield from Custom().__await__()


async def wraps():
    await old_style()


async def in_python():
    python_task = asyncio.tasks._PyTask
    await asyncio.gather(start("python awaits", follows("python child"), "in_python", kind=python_task))


def frames_of(awaitable):
    frames = []
    while awaitable is not None and not asyncio.isfuture(awaitable):
        prefix = next((prefix for prefix in ("cr", "ag", "gi") if hasattr(awaitable, prefix + "_frame")), None)
        if prefix is None:  # A wrapper, or a future's iterator.
            awaitable = next(one for one in gc.get_referents(awaitable) if not isinstance(one, type))
            continue
        frame = getattr(awaitable, prefix + "_frame")
        frames.append([getattr(frame.f_code, "co_qualname", frame.f_code.co_name), frame.f_lineno])
        awaitable = getattr(awaitable, prefix + ("_yieldfrom" if prefix == "gi" else "_await"))
    return frames


def leave_a_task_behind():
    async def leave():
        child("orphan")
        await asyncio.sleep(0)

    asyncio.new_event_loop().run_until_complete(leave())


async def main():
    parents = [direct, gathers, waits, waits_for, shields, completes, gave_up, only_starts]
    parents += [iterates, closes, enters, wraps, in_python]
    parents += [groups, stays_in_group] if hasattr(asyncio, "TaskGroup") else []
    child("python child", "python awaits", kind=asyncio.tasks._PyTask)
    for parent in parents:
        start(parent.__name__, parent())
    child("popular", "fan 1", "fan 2")
    start("fan 1", follows("popular"), "fan of a fan")
    start("fan 2", follows("popular"))
    start("fan of a fan", follows("fan 1"))
    start("Zoë\n", idle())
    if sys.version_info >= (3, 12):
        child("eager", kind=functools.partial(asyncio.Task, loop=asyncio.get_running_loop(), eager_start=True))
    finished = [asyncio.create_task(asyncio.sleep(0)) for _ in range(100)]
    await asyncio.gather(*finished)
    del finished[50:]
    await asyncio.sleep(0.05)
    spawn("reporter", report, asyncio.current_task())
    await idle()


def report(main_task):
    while frames_of(main_task.get_coro())[-1][0] != "sleep":
        time.sleep(0.005)
    TASKS[main_task.get_name()], EDGES[main_task.get_name()] = main_task, []
    tasks = {
        name: {"id": hex(id(task)), "frames": frames_of(task.get_coro()), "awaited_by": EDGES[name]}
        for name, task in TASKS.items()
    }
    ready(tasks=tasks, loop_thread=threading.main_thread().native_id)
    block()


spawn("leaver", leave_a_task_behind).join()
if os.environ.get("UVLOOP"):
    import uvloop

    uvloop.run(main())
asyncio.run(main())
