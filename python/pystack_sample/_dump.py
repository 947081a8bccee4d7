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
    flags: Sequence[str] = (),
) -> dict[str, Any]:
    """What every thread and task of that process, or of this one, is doing, and why it waits.

    The result is the JSON of `pystack-sample dump --json`. The options are that command's, and `flags` takes any other.
    Raises `Error` if a process cannot be read.
    """
    named = _program.flags_for(locals=locals, native=native, subprocesses=subprocesses)
    with _program.running(["dump", "--json", f"--pid={os.getpid() if pid is None else pid}", *named, *flags]) as run:
        out, messages, status = run.finish()
    if status != 0:
        raise _program.Error(messages.strip() or f"{_program.NAME} ended with status {status}", status)
    document: dict[str, Any] = json.loads(out)
    return document
