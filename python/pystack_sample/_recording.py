"""A recording of this process for the length of a `with` block.

The program leaves out every sample that has a frame of this file, which it knows by its name.
"""

from __future__ import annotations

import contextlib
import html
import os
import shutil
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path
from types import TracebackType
from typing import Literal

from . import _cells, _program

FRAME = (
    '<iframe sandbox="allow-scripts" title="pystack-sample" style="width: 100%; height: 720px; border: 0" srcdoc="{}">'
)


class Recording:
    """What `profile` returns. As the last expression of a notebook's cell, it shows the report."""

    summary: str = ""
    """The summary that `pystack-sample record` prints. It is empty until the block has ended."""

    html: str | None = None
    """The HTML report, if no output was named, or one whose name ends in `.html`."""

    def __init__(self, outputs: Sequence[str | os.PathLike[str]], flags: Sequence[str]) -> None:
        self._outputs = [Path(output).absolute() for output in outputs]
        self._flags = list(flags)
        # With these, a file named report.html would not be a page, or would get another name.
        self._has_page = not any(flag.startswith(("-f", "--format", "--rotate")) for flag in flags)
        if not (outputs or self._has_page or any(flag.startswith(("-o", "--output")) for flag in flags)):
            raise ValueError("with -f or --rotate, name the file to write")
        self._cleanup: contextlib.ExitStack | None = None

    def __enter__(self) -> Recording:
        if self._cleanup is not None:
            raise RuntimeError("this recording is running already. Call profile() again for another.")
        self._pid = os.getpid()
        with contextlib.ExitStack() as cleanup:
            # TemporaryDirectory would be removed when a forked child exits.
            self._folder = Path(tempfile.mkdtemp(prefix="pystack-sample-"))
            cleanup.callback(shutil.rmtree, self._folder, ignore_errors=True)
            self._cells = _cells.Folder(self._folder / "cells")
            outputs = self._outputs or [self._folder / "report.html"] * self._has_page
            self._page = next((output for output in outputs if output.suffix == ".html" and self._has_page), None)
            sources = [] if "--no-source" in self._flags else [f"--source={self._cells.path}"]
            arguments = ["record", f"--pid={self._pid}", "--ready-fd=1", *sources, *self._flags]
            arguments += [f"--output={output}" for output in outputs]
            self._sampler = cleanup.enter_context(_program.running(arguments))
            assert self._sampler.process.stdout is not None
            if self._sampler.process.stdout.readline().strip() != b"ready":
                _, messages, status = self._sampler.finish()
                raise _program.Error(messages.strip() or f"it took no sample, and ended with status {status}", status)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        cleanup, self._cleanup = self._cleanup, None
        assert cleanup is not None
        if os.getpid() != self._pid:
            return  # A forked child leaves the recording to its parent.
        with cleanup:
            self._cells.update()
            self._sampler.stop()
            _, messages, status = self._sampler.finish()
            # The temporary file is gone by the time anybody reads the summary.
            self.summary = "\n".join(line for line in messages.splitlines() if self._folder.name not in line)
            if status == 0 and self._page is not None:
                self.html = self._page.read_text(encoding="utf-8")
        if status == 0:
            return
        failure = _program.Error(self.summary or f"{_program.NAME} ended with status {status}", status)
        if error is None:
            raise failure
        warnings.warn(str(failure), RuntimeWarning, stacklevel=2)  # The block's own exception matters more.

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, str]:
        bundle = {"text/plain": self.summary}
        if self.html is not None:
            bundle["text/html"] = FRAME.format(html.escape(self.html)) + "</iframe>"
        return bundle


def profile(
    *outputs: str | os.PathLike[str],
    rate: float | None = None,
    mode: Literal["wall", "cpu", "gil", "memory"] | None = None,
    native: bool = False,
    subprocesses: bool = False,
    tasks: bool = False,
    flags: Sequence[str] = (),
) -> Recording:
    """Records every thread of this process while a `with` block runs, and then writes each of `outputs`.

    The extension of a file chooses its format. The options are those of `pystack-sample record`, and `flags` takes any
    other. The block begins only once the first sample is taken. Raises `Error` if the program fails.
    """
    named = _program.flags_for(rate=rate, mode=mode, native=native, subprocesses=subprocesses, tasks=tasks)
    return Recording(outputs, [*named, *_program.checked(flags)])
