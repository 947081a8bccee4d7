"""Following many processes: what idle workers cost, and how much of brief forks is seen."""

import statistics
import tempfile
from pathlib import Path

from samplers import Recording, Sampler, python
from tables import TARGETS, Effort, heading, percents, row, target

WORKERS = 64
RATE = 100


def follower(version: str) -> Sampler:
    return Sampler("pystack-sample", version, ("--subprocesses",))


def on_workers(version: str, seconds: int) -> Recording:
    with target(version, "fleet.py", "workers", WORKERS) as process:
        return follower(version).record(process.pid, RATE, seconds)


def percent_of_forks_seen(version: str) -> float:
    with tempfile.NamedTemporaryFile() as count:
        seconds = follower(version).seconds_in(python(version), TARGETS / "fleet.py", "forks", count.name)
        return 100 * seconds["child"] / (0.02 * int(Path(count.name).read_text()))


def fleet(effort: Effort) -> None:
    heading("Medians", f"{WORKERS} idle workers at {RATE} Hz: CPU", "delivered", "Forks of 20 ms: time seen")
    seconds, runs = effort.count(5), range(effort.count(3))
    for version in effort.rows(["3.12", "3.14", "3.9"]):
        recordings = [on_workers(version, seconds) for _ in runs]
        cpu = statistics.median(run.cpu_percent for run in recordings)
        delivered = statistics.median(100 * run.holding("serve") / (WORKERS * RATE * seconds) for run in recordings)
        seen = statistics.median(percent_of_forks_seen(version) for _ in runs)
        row(follower(version), *percents([cpu, delivered, seen]))
