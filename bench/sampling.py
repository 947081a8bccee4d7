"""How fast a sampler is, and what it costs the machine and the target."""

import signal
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

from samplers import PEERS, Recording, Sampler, ours
from tables import TARGETS, Effort, heading, percents, retried, row, target

FLAT_OUT = 10**6
NATIVE = [Sampler(name, "3.14", ("--native",)) for name in ("pystack-sample", "py-spy")]


@retried
def on_tower(sampler: Sampler, rate: int, seconds: int, depth: int, threads: int = 0, how: str = "parked") -> Recording:
    with target(sampler.version, "tower.py", depth, threads, how) as process:
        return sampler.record(process.pid, rate, seconds)


def speed(effort: Effort) -> None:
    heading("Samples a second", "Depth 50", "Depth 500", "200 parked", "200 serving")
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["cc", "-O2", TARGETS.parent / "bare_read.c", "-o", f"{folder}/read"], check=True)
        reads = [int(subprocess.check_output([f"{folder}/read", depth])) for depth in ("50", "500")]
    row("The bare read", *(f"{count:,}" for count in reads), "", "")
    towers = [(50, 0, "parked"), (500, 0, "parked"), (50, 200, "parked"), (50, 200, "serving")]
    for sampler in effort.rows(ours("3.15", "3.14", "3.14t", "3.13", "3.12", "3.11", "3.9")) + PEERS:
        row(sampler, *(f"{on_tower(sampler, FLAT_OUT, 1, *tower).holding('compute'):,}" for tower in towers))


def native(_: Effort) -> None:
    heading("Samples a second", "Depth 50", "200 parked")
    for sampler in NATIVE:
        row(sampler, *(f"{on_tower(sampler, FLAT_OUT, 1, 50, threads).holding('compute'):,}" for threads in (0, 200)))


def cost(effort: Effort) -> None:
    heading("At 1 kHz", "One thread: CPU", "delivered", "200 serving: CPU", "delivered", "memory")
    seconds = effort.count(2)
    for sampler in effort.rows(ours("3.15", "3.14", "3.14t")) + PEERS:
        runs = [on_tower(sampler, 1000, seconds, 50), on_tower(sampler, 1000, seconds, 50, 200, "serving")]
        shares = [share for run in runs for share in (run.cpu_percent, run.holding("compute") / (10 * seconds))]
        row(sampler, *percents(shares), f"{runs[1].peak_megabytes:.0f} MB")


def tags(effort: Effort) -> None:
    heading("At 1 kHz", "One thread: CPU", "delivered", "200 serving: CPU", "delivered")
    seconds = effort.count(2)
    choices = (), ("--group", "state", "--group", "route")
    for sampler in effort.rows(
        [Sampler("pystack-sample", version, flags) for version in ("3.14", "3.12") for flags in choices]
    ):
        runs = [on_tower(sampler, 1000, seconds, 50), on_tower(sampler, 1000, seconds, 50, 200, "serving")]
        row(
            sampler,
            *percents([share for run in runs for share in (run.cpu_percent, run.holding("compute") / (10 * seconds))]),
        )


def rounds_per_second(process: subprocess.Popen[str]) -> float:
    def ask() -> list[float]:
        process.send_signal(signal.SIGUSR1)
        assert process.stdout
        return [float(number) for number in process.stdout.readline().split()]

    rounds_before, clock_before = ask()
    time.sleep(0.4)
    rounds, clock = ask()
    return (rounds - rounds_before) / (clock - clock_before)


def percent_lost(sampler: Sampler, process: subprocess.Popen[str]) -> float:
    undisturbed = rounds_per_second(process)
    with ThreadPoolExecutor() as pool:
        recording = pool.submit(sampler.record, process.pid, 1000, 1)
        time.sleep(0.4)  # The sampler starts and attaches.
        sampled = rounds_per_second(process)
        recording.result()
    return 100 * (1 - sampled / undisturbed)


@retried
def percents_lost(sampler: Sampler, pairs: int) -> list[float]:
    with target(sampler.version, "tower.py", 50, 0, "parked") as process:
        return [percent_lost(sampler, process) for _ in range(pairs)]


def slowdown(effort: Effort) -> None:
    heading("Throughput lost at 1 kHz", "Median", "Least", "Most")
    pausing = [Sampler("pystack-sample", "3.14", ("--blocking",)), NATIVE[0], Sampler("py-spy", "3.14"), NATIVE[1]]
    for sampler in ours("3.14") + pausing:
        losses = percents_lost(sampler, effort.count(5))
        row(sampler, *percents([statistics.median(losses), min(losses), max(losses)], 0))
