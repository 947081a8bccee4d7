#!/usr/bin/env python3
"""Records CPython's own tests in each mode, beside a recording with --blocking, and prints how the two differ.

usage: cpython_tests.py VERSION FOLDER [MODULE...]

FOLDER holds that version's `test` package, such as the Lib of CPython's source, which conda-forge leaves out.
"""

import contextlib
import math
import os
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from samplers import OURS, python

MODULES = ["asyncio", "threading", "generators", "multiprocessing_fork", "importlib"]
MODES = ["--mode=wall", "--mode=cpu", "--mode=gil", "--tasks", "--native"]
SECONDS = 3
Stacks = Counter[tuple[str, ...]]


@contextlib.contextmanager
def running(version: str, tests: Path, module: str) -> Iterator[int]:
    suite = Path(__file__).resolve().parent / "targets/suite.py"
    command = [str(python(version)), "-B", str(suite), f"test.test_{module}"]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "test").symlink_to(tests.resolve() / "test")
        environment = {"PYTHONPATH": folder, "TMPDIR": folder}
        with subprocess.Popen(
            command, cwd=folder, env=environment, stdout=subprocess.PIPE, start_new_session=True
        ) as run:
            try:
                assert run.stdout and int(run.stdout.readline()) > 0, f"the tests of {module} did not load"
                yield run.pid
            finally:
                os.killpg(run.pid, signal.SIGKILL)


def record_together(pid: int, *flag_sets: list[str]) -> list[Stacks]:
    """Two tracers would hinder each other, so at most one of them may pause."""
    command = [str(OURS), "--pid", str(pid), "-d", str(SECONDS), "-r", "1000", "--function", "-o", "-"]
    runs = [
        subprocess.Popen([*command, *flags], stdout=-1, stderr=subprocess.DEVNULL, text=True) for flags in flag_sets
    ]
    recordings = []
    for run in runs:
        stacks: Stacks = Counter()
        for frames, _, count in (line.rpartition(" ") for line in run.communicate()[0].splitlines()):
            stacks[tuple(frames.split(";"))] += int(count)
        assert run.returncode == 0, "has the target ended? The tests of another version can crash it"
        recordings.append(stacks)
    return recordings


def own_shares(stacks: Stacks) -> dict[str, float]:
    """Of the innermost Python function."""
    own: Counter[str] = Counter()
    for stack, count in stacks.items():
        own[next((frame for frame in reversed(stack) if ".py:" in frame or "<frozen" in frame), "")] += count
    del own[""]
    return {function: count / own.total() for function, count in own.items()}


def largest_gap(ours: Stacks, theirs: Stacks) -> str:
    """The gap in a function's own share that chance explains least, in points and in standard errors."""
    a, b = own_shares(ours), own_shares(theirs)
    if not a or not b:
        return ""

    def errors(function: str) -> float:
        mean = (a.get(function, 0) + b.get(function, 0)) / 2
        # The stacks of one tick are not independent.
        ticks = min(ours.total(), theirs.total(), 1000 * SECONDS)
        return abs(a.get(function, 0) - b.get(function, 0)) / math.sqrt(2 * mean * (1 - mean) / ticks + 1e-12)

    worst = max(a.keys() | b.keys(), key=errors)
    return f"{100 * (a.get(worst, 0) - b.get(worst, 0)):+.1f} ({errors(worst):.1f}) {worst.split(' (')[0]}"


def main(version: str, tests: Path, modules: list[str]) -> None:
    print("| Tests | Mode | Stacks | In the other | Unreadable | Largest gap |", "| --- " * 6 + "|", sep="\n")
    for module in modules:
        with running(version, tests, module) as pid:
            for mode in MODES:
                ours, theirs = record_together(pid, [mode], [] if mode == "--native" else [mode, "--blocking"])
                unreadable = sum(count for stack, count in ours.items() if "<unreadable frames>" in stack)
                cells = [f"{module}, {version}", mode, ours.total(), theirs.total(), unreadable]
                print("|", " | ".join(map(str, [*cells, largest_gap(ours, theirs)])), "|", flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(sys.argv[1], Path(sys.argv[2]), sys.argv[3:] or MODULES)
