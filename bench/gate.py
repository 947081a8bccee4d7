#!/usr/bin/env python3
"""Tries `diff --fail-over 3` beside a bursty load, and prints the table of docs/regressions.md.

usage: gate.py [FOLDER]

Each trial records four runs of a job in which `tokenize` has 30% of the work, four more of the same, and four in which
it has 37%. The runs are kept in FOLDER, and those that are there already are not recorded again.
"""

import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from samplers import OURS, python

TARGETS = Path(__file__).resolve().parent / "targets"
TRIALS = 20
RUNS = 4
SHARES = {"base": 30, "same": 30, "slower": 37}


@contextlib.contextmanager
def bursty_load(interpreter: Path) -> Iterator[None]:
    """At its peak it wants every core."""
    loads = [subprocess.Popen([interpreter, TARGETS / "bursts.py"]) for _ in os.sched_getaffinity(0)]
    try:
        yield
    finally:
        for load in loads:
            load.kill()
            load.wait()


def runs_of(folder: Path, trial: int, side: str) -> list[Path]:
    return [folder / f"{trial}-{side}-{run}.pb.gz" for run in range(RUNS)]


def record(folder: Path) -> None:
    interpreter = Path(python("3.14"))
    with bursty_load(interpreter):
        for trial in range(TRIALS):
            for run in range(RUNS):
                for side, share in SHARES.items():
                    if not (file := runs_of(folder, trial, side)[run]).exists():
                        job = [interpreter, TARGETS / "stages.py", share]
                        subprocess.run(list(map(str, [OURS, "-o", file, "--", *job])), check=True, capture_output=True)


def gate(before: list[Path], after: list[Path], measure: str) -> dict[str, Any]:
    command = [OURS, "diff", "--fail-over", 3, "--by", measure, "-f", "json", "--before", *before, "--after", *after]
    done = subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, check=False)
    result: dict[str, Any] = json.loads(done.stdout)
    assert done.returncode == (result["verdict"] == "regressed")
    return result


def print_row(folder: Path, measure: str, runs: int) -> None:
    slower, same = (
        [
            gate(runs_of(folder, trial, "base")[:runs], runs_of(folder, trial, side)[:runs], measure)
            for trial in range(TRIALS)
        ]
        for side in ("slower", "same")
    )
    caught = sum(result["verdict"] == "regressed" and result["cause"]["function"] == "tokenize" for result in slower)
    verdicts = Counter(result["verdict"] for result in same)
    print(f"| {measure} | {runs} | {caught} | {verdicts['regressed']} | {verdicts['inconclusive']} |")


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    record(folder)
    print(f"| By | Runs a side | Caught and named, of {TRIALS} | False alarms | Inconclusive on identical code |")
    print("|---|--:|--:|--:|--:|")
    for measure in ("share", "time"):
        for runs in (RUNS, 1):
            print_row(folder, measure, runs)
    results = [gate(runs_of(folder, n, "base"), runs_of(folder, n, "slower"), "share") for n in range(TRIALS)]
    rows = [row for result in results for row in result["functions"] if row["function"] == "tokenize"]
    before, after, margin = (statistics.mean(row[key] for row in rows) for key in ("before", "after", "margin"))
    samples = statistics.mean(result["before"]["samples"] / RUNS for result in results)
    print(f"\nIn the mean: {before:.1f}% to {after:.1f}%, a margin of {margin:.1f} points, {samples:.0f} samples a run")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1] if sys.argv[1:] else temporary))
