"""What the tables have in common: starting a target, how long to measure, and printing Markdown."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import ParamSpec, TypeVar

from samplers import python

TARGETS = Path(__file__).resolve().parent / "targets"
Row = TypeVar("Row")
Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")


@dataclass
class Effort:
    """A quick run only shows that a table works. Its figures mean nothing."""

    quick: bool

    def count(self, full: int, quick: int = 1) -> int:
        """Of seconds, repetitions or items."""
        return quick if self.quick else full

    def rows(self, rows: list[Row]) -> list[Row]:
        return rows[:1] if self.quick else rows


def retried(measure: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """For a measurement that starts its own target. py-spy 0.4.2 never finishes attaching to some runs of a program."""

    def attempts(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        for _ in range(9):
            try:
                return measure(*arguments, **keywords)
            except subprocess.TimeoutExpired as error:
                print(f"({Path(error.cmd[0]).name} hung, and is tried on a new target)", file=sys.stderr)
        return measure(*arguments, **keywords)

    return attempts


@contextlib.contextmanager
def target(version: str, script: str, *arguments: object) -> Iterator[subprocess.Popen[str]]:
    command = list(map(str, [python(version), TARGETS / script, *arguments]))
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True) as process:
        try:
            assert process.stdout and process.stdout.readline(), f"{script} did not start"
            time.sleep(0.2)
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*cells: str) -> None:
    print()
    row(*cells)
    row("---", *["--:"] * (len(cells) - 1))


def percents(values: Iterable[float], digits: int = 1) -> list[str]:
    return [f"{value:.{digits}f}%" for value in values]
