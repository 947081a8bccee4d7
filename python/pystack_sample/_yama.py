"""Lets the sampler read this process where Linux's Yama allows that only to a process's ancestors.

With `kernel.yama.ptrace_scope` at 1, as on Ubuntu, a process may name one other with prctl(PR_SET_PTRACER). That one
and its descendants may then read it. Without Yama, the call fails and is not needed.
"""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Callable, Iterator

PR_SET_PTRACER = 0x59616D61

# For each sampler, the process to name: itself, or until its pid is known, the process that starts it.
_readers: dict[object, int] = {}


def _name_reader() -> None:
    if sys.platform != "linux":
        return
    with contextlib.suppress(ImportError, OSError):
        import ctypes

        readers = list(_readers.values())
        # Several samplers are all descendants of this process. Zero takes the permission back.
        reader = os.getpid() if len(readers) > 1 else sum(readers)
        ctypes.CDLL(None).prctl(PR_SET_PTRACER, *map(ctypes.c_ulong, (reader, 0, 0, 0)))


def _after_fork() -> None:
    """A child does not inherit the permission."""
    if _readers:
        _name_reader()


if sys.platform == "linux":
    os.register_at_fork(after_in_child=_after_fork)


@contextlib.contextmanager
def readable() -> Iterator[Callable[[int], None]]:
    """Lets our descendants read this process. Gives a function that narrows this to the one with that pid."""
    key = object()

    def allow(pid: int) -> None:
        _readers[key] = pid
        _name_reader()

    allow(os.getpid())
    try:
        yield allow
    finally:
        del _readers[key]
        _name_reader()
