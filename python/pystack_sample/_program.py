"""Finds the program pystack-sample, and runs it with the right to read this process."""

from __future__ import annotations

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from . import _yama

NAME = "pystack-sample"


class Error(Exception):
    """The program failed. The text is its message, and `status` its exit status, or None if that is not known."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


def find() -> str:
    """The program that was installed with this package, even if its environment is not active. Else the one on PATH."""
    site = Path(__file__).absolute().parents[1]
    folders = [site / "bin"]  # As after `pip install --target`.
    if site.name in ("site-packages", "dist-packages"):
        folders += [
            site / place for place in (("../Scripts", "../../Scripts") if os.name == "nt" else ("../../../bin",))
        ]
    program = shutil.which(NAME, path=os.pathsep.join(map(os.path.normpath, folders))) or shutil.which(NAME)
    if program is None:
        raise Error(
            f"the program {NAME} is neither beside this package nor on PATH. Install the wheel, which has both."
        )
    return program


def flags_for(**options: object) -> list[str]:
    """`--name` for each that is True, and `--name VALUE` for each that is neither None nor False."""
    given = {name: value for name, value in options.items() if value is not None and value is not False}
    return [f"--{name}" if value is True else f"--{name}={value}" for name, value in given.items()]


def checked(flags: Sequence[str]) -> Sequence[str]:
    if isinstance(flags, str):
        raise TypeError(f"flags is a list of words, such as {flags.split()!r}, and not one string")
    return flags


class Running:
    """One run of the program."""

    def __init__(self, arguments: Sequence[str], cleanup: contextlib.ExitStack) -> None:
        # A pipe would fill up while nobody reads it.
        self._messages = cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        # In a process group of its own, so that Ctrl-C interrupts the profiled code and not the recording.
        self.process = subprocess.Popen(
            [find(), *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=self._messages,
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )

    def stop(self) -> None:
        """Asks it to write its files and end."""
        if sys.platform != "win32":
            self.process.terminate()
        elif self.process.poll() is None:
            self.process.send_signal(signal.CTRL_BREAK_EVENT)

    def finish(self) -> tuple[bytes, str, int]:
        """Waits for its end. Returns its stdout, its stderr and its exit status."""
        out, _ = self.process.communicate()
        self._messages.seek(0)
        return out, self._messages.read().decode(errors="replace"), self.process.returncode


@contextlib.contextmanager
def running(arguments: Sequence[str]) -> Iterator[Running]:
    """The program does not outlive the block."""
    with contextlib.ExitStack() as cleanup:
        narrow_to = cleanup.enter_context(_yama.readable())
        try:
            run = Running(arguments, cleanup)
        except OSError as error:
            raise Error(f"cannot run {NAME}: {error}") from error
        narrow_to(run.process.pid)
        cleanup.enter_context(run.process)
        cleanup.callback(run.stop)
        yield run
