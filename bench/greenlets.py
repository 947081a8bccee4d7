#!/usr/bin/env python3
"""Prints what one greenlet and one asyncio task cost `record --tasks` at each tick, in the sampler's CPU time.

The cost is the difference between a long and a short recording, divided by the difference in their samples. That leaves
out the start and the first search for greenlets, and includes the later searches.

usage: greenlets.py [COUNT [SAMPLER]]
"""

import resource
import subprocess
import sys
import time
from pathlib import Path

from samplers import OURS, python

SLEEPERS = Path(__file__).resolve().parent / "targets/sleepers.py"
SHORT, LONG = 2, 6


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def record(sampler: Path, pid: int, seconds: int) -> tuple[float, int]:
    """The sampler's CPU seconds, and the number of its samples."""
    before = children_cpu_seconds()
    command = [str(sampler), "record", "--tasks", "--pid", str(pid), "-r", "100", "-d", str(seconds), "-o", "-"]
    stacks = subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL)
    return children_cpu_seconds() - before, sum(int(line.rpartition(" ")[2]) for line in stacks.splitlines())


def microseconds(sampler: Path, kind: str, count: int, moving: int) -> str:
    command = [str(python("3.12", "gevent")), str(SLEEPERS), kind, str(count), str(moving)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as target:
        try:
            assert target.stdout and target.stdout.readline(), "the target did not start"
            time.sleep(0.2)
            short_cpu, short_samples = record(sampler, target.pid, SHORT)
            long_cpu, long_samples = record(sampler, target.pid, LONG)
        finally:
            target.kill()
    return f"{1e6 * (long_cpu - short_cpu) / (long_samples - short_samples):.2f} µs"


def main(count: int, sampler: Path) -> None:
    print(f"| Each of {count:,}, at a tick | All sleep | 10 move | All move |\n| --- | --: | --: | --: |")
    for kind in ("greenlets", "tasks"):
        costs = [microseconds(sampler, kind, count, moving) for moving in (0, 10, count)]
        print("|", " | ".join([kind.capitalize(), *costs]), "|", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 10_000, Path(sys.argv[2]) if sys.argv[2:] else OURS)
