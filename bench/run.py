#!/usr/bin/env python3
"""Measures build/pystack-sample beside its peers, and prints the tables of docs/performance.md.

usage: run.py [speed] [cost] [truth] [pauses] [scale] [dump]
"""

import contextlib
import itertools
import json
import os
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from samplers import OURS, Recording, Sampler, py_spy, python

HERE = Path(__file__).resolve().parent
FLAT_OUT = 10**6
PEERS = [Sampler("tachyon", "3.15"), Sampler("py-spy", "3.14", ("--nonblocking",)), Sampler("Austin", "3.13")]


def ours(*versions: str) -> list[Sampler]:
    return [Sampler("pystack-sample", version) for version in versions]


@contextlib.contextmanager
def target(version: str, script: str, *arguments: object) -> Iterator[subprocess.Popen[str]]:
    command = list(map(str, [python(version), HERE / "targets" / script, *arguments]))
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True) as process:
        try:
            assert process.stdout and process.stdout.readline(), f"{script} did not start"
            time.sleep(0.2)
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def on_tower(sampler: Sampler, rate: int, seconds: int, depth: int, threads: int = 0, how: str = "parked") -> Recording:
    with target(sampler.version, "tower.py", depth, threads, how) as process:
        return sampler.record(process.pid, rate, seconds)


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*cells: str) -> None:
    print()
    row(*cells)
    row("---", *["--:"] * (len(cells) - 1))


def percents(values: Iterable[float], digits: int = 1) -> list[str]:
    return [f"{value:.{digits}f}%" for value in values]


def speed() -> None:
    heading("Samples a second", "Depth 50", "Depth 500", "200 parked", "200 serving")
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["cc", "-O2", HERE / "bare_read.c", "-o", f"{folder}/read"], check=True)
        row(
            "The bare read",
            *(f"{int(subprocess.check_output([f'{folder}/read', n])):,}" for n in ("50", "500")),
            "",
            "",
        )
    towers = [(50, 0, "parked"), (500, 0, "parked"), (50, 200, "parked"), (50, 200, "serving")]
    for sampler in ours("3.15", "3.14", "3.14t", "3.13", "3.11", "3.9") + PEERS:
        row(sampler, *(f"{on_tower(sampler, FLAT_OUT, 1, *tower).holding('compute'):,}" for tower in towers))


def cost() -> None:
    heading("At 1 kHz", "One thread: CPU", "delivered", "200 serving: CPU", "delivered")
    for sampler in ours("3.15", "3.14", "3.14t") + PEERS[:1]:
        runs = [on_tower(sampler, 1000, 3, 50), on_tower(sampler, 1000, 3, 50, 200, "serving")]
        row(sampler, *percents(value for run in runs for value in (run.cpu_percent, run.holding("compute") / 30)))


def is_ladder(stack: tuple[str, ...]) -> bool:
    names = [name for name in stack if name not in ("<GC>", "<native>")]
    ladders = [["<module>", "main", *(f"{colour}{n}" for n in range(8))] for colour in ("red", "blue", "green")]
    return len(names) >= 2 and any(names == ladder[: len(names)] for ladder in ladders)


def truth() -> None:
    heading("At 2 kHz", "Impossible", "Delivered", "Top rung", "Share error")
    paused = Sampler("pystack-sample", "3.14", ("--blocking",))
    for sampler in [paused, *ours("3.15", "3.14", "3.13", "3.11", "3.9"), *PEERS]:
        with target(sampler.version, "ladders.py") as process:
            run = sampler.record(process.pid, 2000, 3)
        total = run.stacks.total()
        wrong = sum(count for stack, count in run.stacks.items() if not is_ladder(stack))
        top = run.holding("red7") + run.holding("blue7")
        with target(sampler.version, "shifts.py") as process:
            run = sampler.record(process.pid, 2000, 3)
            process.terminate()
            true = json.loads(process.communicate()[0])
        error = max(abs(run.holding(name) / sum(map(run.holding, true)) - share) for name, share in true.items())
        row(
            sampler,
            *percents([100 * wrong / total], 2),
            *percents([total / 60, 100 * top / total]),
            f"{100 * error:.1f}",
        )


def pauses() -> None:
    periods = [1, 5, 20, 100]
    heading("A system call after each", *(f"{period} µs" for period in periods))
    samplers = [Sampler("pystack-sample", "3.15", flags) for flags in [(), ("--blocking",), ("--native",)]]
    samplers += [Sampler("tachyon", "3.15", ("--blocking",)), Sampler("py-spy", "3.14")]
    true: dict[int, list[float]] = {period: [] for period in periods}
    for sampler in samplers:
        shares = []
        for period in periods:
            with target(sampler.version, "system_calls.py", period) as process:
                assert process.stdout
                true[period].append(100 * float(process.stdout.readline()))
                run = sampler.record(process.pid, 1000, 2)
            shares.append(100 * run.holding("call") / (run.holding("call") + run.holding("compute")))
        row(sampler, *percents(shares))
    row("Timed by the program", *percents(map(statistics.median, true.values())))


def milliseconds(*command: object, runs: int = 9) -> float:
    def once() -> float:
        start = time.monotonic()
        subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)
        return 1000 * (time.monotonic() - start)

    return statistics.median(once() for _ in range(runs))


def peak_megabytes(*command: object) -> float:
    timed = ["/usr/bin/time", "-f", "%M", *map(str, command)]
    return int(subprocess.run(timed, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE).stderr) / 1024


def longest_pause(process: subprocess.Popen[str]) -> float:
    def ask() -> float:
        process.send_signal(signal.SIGUSR1)
        assert process.stdout
        return float(process.stdout.readline())

    ask()
    milliseconds(OURS, "dump", "--blocking", "--pid", process.pid, runs=1)
    return ask()


def dump() -> None:
    heading("One dump", "pystack-sample", "Peer")
    for version in ("3.9", "3.14"):
        with target(version, "waiting.py", "threads", 200) as process:
            taken = milliseconds(OURS, "dump", "--pid", process.pid)
            peer = milliseconds(py_spy(), "dump", "--pid", process.pid)
            row(f"200 threads, {version}", f"{taken:.0f} ms", f"py-spy: {peer:,.0f} ms")
            pauses = [longest_pause(process) for _ in range(15)]
            row("The pause of `--blocking`", f"{statistics.median(pauses):.1f} ms; at most {max(pauses):.1f}", "")
    for version, count in itertools.product(("3.12", "3.14"), (10_000, 100_000)):
        with target(version, "waiting.py", "tasks", count) as process:
            command = [OURS, "dump", "--json", "--pid", process.pid]
            ours = f"{milliseconds(*command):.0f} ms, {peak_megabytes(*command):.0f} MB"
            asyncio_ps = [python(version), "-m", "asyncio", "ps", process.pid]
            has_peer = (version, count) == ("3.14", 10_000)
            row(
                f"{count:,} tasks, {version}",
                ours,
                f"`asyncio ps`: {milliseconds(*asyncio_ps, runs=3):,.0f} ms" if has_peer else "",
            )


def scale() -> None:
    heading("Scale", "Measured")
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["cc", "-shared", "-xc", "/dev/null", "-o", f"{folder}/0.so"], check=True)
        for number in range(1, 1000):
            shutil.copy(f"{folder}/0.so", f"{folder}/{number}.so")
        for version in ("3.9", "3.14"):
            with target(version, "crowd.py", "libraries", folder) as process:
                taken = milliseconds(OURS, "dump", "--pid", process.pid)
            row(f"A whole `dump` of {version} with 1,000 libraries", f"{taken:.0f} ms")
    for version in ("3.9", "3.14"):
        with target(version, "crowd.py", "workers", 64) as process:
            run = Sampler("pystack-sample", version, ("-s",)).record(process.pid, 100, 4)
        cpu, delivered = percents([run.cpu_percent, run.holding("serve") / (64 * 4)])
        row(f"64 workers of {version} at 100 Hz", f"{cpu} CPU, {delivered} delivered")
    for seconds in (5, 60):
        peak = on_tower(Sampler("pystack-sample", "3.14", ("-t",)), 1000, seconds, 50, 200, "serving").peak_megabytes
        row(f"Peak memory after {seconds} s at 1 kHz, 200 serving threads, `--threads`", f"{peak:.1f} MB")


if __name__ == "__main__":
    tables = {table.__name__: table for table in (speed, cost, truth, pauses, scale, dump)}
    for name in sys.argv[1:] or tables:
        tables[name]()
