"""One look at a process."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from typing import Any

from . import _program


def dump(
    pid: int | None = None,
    *,
    locals: bool = False,
    native: bool = False,
    subprocesses: bool = False,
    heap: bool = False,
    flags: Sequence[str] = (),
) -> dict[str, Any]:
    """What every thread and task of that process, or of this one, is doing, and why it waits.

    The result is the JSON of `pystack-sample dump --json`. The options are that command's, and `flags` takes any other.
    Raises `Error` if a process cannot be read.
    """
    named = [
        *_program.flags_for(locals=locals, native=native, subprocesses=subprocesses, heap=heap),
        *_program.checked(flags),
    ]
    with _program.running(["dump", "--json", f"--pid={os.getpid() if pid is None else pid}", *named]) as run:
        out, messages, status = run.finish()
    document: dict[str, Any] = json.loads(out) if status == 0 and out else {}
    # A process that ignores SIGCHLD cannot learn the status, and gets 0.
    if not document.get("processes"):
        raise _program.Error(messages.strip() or f"{_program.NAME} ended with status {status}", status or None)
    return document
