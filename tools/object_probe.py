"""Run by each CPython for generate_schemas.py: prints the members of `Layout` that no header describes.

It makes such objects, and looks in their memory for values that it knows. Offsets are counted from the end of the
object's header, which is longer in free-threaded builds, or from the end of a future, which patch releases have moved.
"""

from __future__ import annotations

import _thread
import asyncio
import contextvars
import ctypes
import functools
import gc
import types
import weakref
from typing import Any

HEADER = object.__basicsize__
FUTURE = asyncio.Future.__basicsize__


def contents(holder: object, item: Any) -> list[int]:
    return list((item * (type(holder).__basicsize__ // ctypes.sizeof(item))).from_address(id(holder)))


def offset_of(value: int, holder: object, item: Any = ctypes.c_uint64) -> int:
    return contents(holder, item).index(value, HEADER // ctypes.sizeof(item)) * ctypes.sizeof(item)


async def wait_for(future: Any) -> None:
    await future


async def produce() -> Any:
    yield


async def probe_tasks() -> None:
    loop = asyncio.get_running_loop()
    future, name = loop.create_future(), "probe"
    coroutine = wait_for(future)
    task = asyncio.Task(coroutine, name=name)
    task.add_done_callback(id)
    task.add_done_callback(hash)
    await asyncio.sleep(0)
    (others,) = (member for member in gc.get_referents(task) if type(member) is list)
    for member, value in (("loop", loop), ("first_callback", id), ("callbacks", others)):
        print(f"future.{member}", offset_of(id(value), task) - HEADER)
    own_words = contents(task, ctypes.c_uint64)[FUTURE // 8 :]
    (context,) = (
        held for held in gc.get_referents(task) if type(held) is contextvars.Context and id(held) in own_words
    )
    for member, held in (("awaited", future), ("coroutine", coroutine), ("name", name), ("context", context)):
        print(f"task.{member}", offset_of(id(held), task) - FUTURE)

    # Objects::first_member relies on each of these wrappers keeping the wrapped object in its first member.
    generator = produce()
    wrappers = [(generator, generator.asend(None)), (generator, generator.aclose()), (future, future.__await__())]
    wrappers += [(coroutine, coroutine.__await__()), (id, types.CellType(id)), (id, functools.partial(id))]
    assert {offset_of(id(inner), wrapper) for inner, wrapper in [*wrappers, (task, weakref.ref(task))]} == {HEADER}

    # CollectorCalls relies on that for a bound method too, and on `wr_callback` being a weak reference's second member.
    assert offset_of(id(produce), types.MethodType(produce, task)) == HEADER
    assert offset_of(id(hash), weakref.ref(task, hash)) == HEADER + 8

    pending = contents(future, ctypes.c_uint32)
    future.set_result(None)
    changes = list(zip(pending, contents(future, ctypes.c_uint32)))
    print("future.state_before_end", FUTURE - 4 * changes.index((0, 2), HEADER // 4))


def probe_contexts() -> None:
    """context_variables.cpp relies on these places."""
    name = "probe"
    variable: contextvars.ContextVar[object] = contextvars.ContextVar(name)
    context = contextvars.Context()
    context.run(variable.set, id)
    (mapping,) = gc.get_referents(context)
    (node,) = gc.get_referents(mapping)
    assert offset_of(id(name), variable) == offset_of(id(node), mapping) == HEADER
    assert offset_of(id(mapping), context) == HEADER + 8
    assert (type(mapping).__name__, type(node).__name__) == ("hamt", "hamt_bitmap_node")
    size, _, key, value = (ctypes.c_uint64 * 4).from_address(id(node) + HEADER)
    assert (size, key, value) == (2, id(variable), id(id))


def probe_builtins() -> None:
    """callees.cpp relies on these places."""
    assert offset_of(id(list.sort.__name__), list.sort) == HEADER + 8
    assert ctypes.POINTER(ctypes.c_char_p).from_address(id(sorted) + HEADER)[0] == b"sorted"


probe_contexts()
probe_builtins()
asyncio.run(probe_tasks())
lock = _thread.RLock()
with lock:
    print("lock.owner", offset_of(_thread.get_ident(), lock, ctypes.c_ulong) - HEADER)
