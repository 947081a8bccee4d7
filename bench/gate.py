"""How often `diff --fail-over 3` is right beside a bursty load.

Each trial records four runs of a job in which `tokenize` has 30% of the work, four more of the same, and four in which
it has 37%.
"""

import contextlib
import json
import os
import statistics
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from samplers import OURS, python
from tables import TARGETS, Effort, heading, row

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


def record(folder: Path, trials: int) -> None:
    interpreter = Path(python("3.14"))
    with bursty_load(interpreter):
        for trial in range(trials):
            for run in range(RUNS):
                for side, share in SHARES.items():
                    file, job = runs_of(folder, trial, side)[run], [interpreter, TARGETS / "stages.py", share]
                    subprocess.run(list(map(str, [OURS, "-o", file, "--", *job])), check=True, capture_output=True)


def compare(before: list[Path], after: list[Path], measure: str) -> dict[str, Any]:
    command = [OURS, "diff", "--fail-over", 3, "--by", measure, "-f", "json", "--before", *before, "--after", *after]
    done = subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, check=False)
    result: dict[str, Any] = json.loads(done.stdout)
    assert done.returncode == (result["verdict"] == "regressed")
    return result


def print_row(folder: Path, trials: int, measure: str, runs: int) -> None:
    slower, same = (
        [
            compare(runs_of(folder, trial, "base")[:runs], runs_of(folder, trial, side)[:runs], measure)
            for trial in range(trials)
        ]
        for side in ("slower", "same")
    )
    caught = sum(result["verdict"] == "regressed" and result["cause"]["function"] == "tokenize" for result in slower)
    verdicts = Counter(result["verdict"] for result in same)
    row(measure, runs, caught, verdicts["regressed"], verdicts["inconclusive"])


def print_means(folder: Path, trials: int) -> None:
    results = [compare(runs_of(folder, n, "base"), runs_of(folder, n, "slower"), "share") for n in range(trials)]
    grown = [entry for result in results for entry in result["functions"] if entry["function"] == "tokenize"]
    before, after, margin = (statistics.mean(entry[key] for entry in grown) for key in ("before", "after", "margin"))
    samples = statistics.mean(result["before"]["samples"] / RUNS for result in results)
    print(f"\nIn the mean: {before:.1f}% to {after:.1f}%, a margin of {margin:.1f} points, {samples:.0f} samples a run")


def gate(effort: Effort) -> None:
    trials = effort.count(20)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        record(folder, trials)
        heading("By", "Runs a side", f"Caught and named, of {trials}", "False alarms", "Inconclusive on identical code")
        for measure in ("share", "time"):
            for runs in (RUNS, 1):
                print_row(folder, trials, measure, runs)
        print_means(folder, trials)
