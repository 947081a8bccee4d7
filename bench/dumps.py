"""How long one dump takes."""

import itertools
import json
import re
import shutil
import signal
import statistics
import subprocess
import tempfile
import threading
import time
from pathlib import Path

from samplers import OURS, PATIENCE, py_spy, python
from tables import Effort, heading, retried, row, target

ONE_LOOK = str(OURS), "dump", "--for", "0"


def milliseconds(*command: object, runs: int, patience: float = PATIENCE) -> float:
    def once() -> float:
        start = time.monotonic()
        with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL) as process:
            # A wait with a time-out polls, which would blur a time of a few milliseconds.
            timer = threading.Timer(patience, process.kill)
            timer.start()
        taken = time.monotonic() - start
        timer.cancel()
        if taken >= patience:
            raise subprocess.TimeoutExpired(process.args, patience)
        assert process.returncode == 0, f"{command} failed"
        return 1000 * taken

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
    milliseconds(*ONE_LOOK, "--blocking", "--pid", process.pid, runs=1)
    return ask()


@retried
def thread_rows(version: str, runs: int) -> None:
    with target(version, "waiting.py", "threads", 200) as process:
        commands = ONE_LOOK, (str(py_spy()), "dump")
        taken, peer = (milliseconds(*command, "--pid", process.pid, runs=runs) for command in commands)
        row(f"200 threads, {version}", f"{taken:.0f} ms", f"py-spy: {peer:,.0f} ms")
        pauses = [longest_pause(process) for _ in range(runs)]
        row("The pause of `--blocking`", f"{statistics.median(pauses):.1f} ms; at most {max(pauses):.1f}", "")


def task_row(version: str, count: int, runs: int) -> None:
    with target(version, "waiting.py", "tasks", count) as process:
        command = [*ONE_LOOK, "--json", "--pid", process.pid]
        taken = f"{milliseconds(*command, runs=runs):.0f} ms, {peak_megabytes(*command):.0f} MB"
        peer = ""
        if (version, count) == ("3.14", 10_000):
            asyncio_ps = [python(version), "-m", "asyncio", "ps", process.pid]
            peer = f"`asyncio ps`: {milliseconds(*asyncio_ps, runs=runs):,.0f} ms"
        row(f"{count:,} tasks, {version}", taken, peer)


def locals_row(version: str, count: int, runs: int) -> None:
    with target(version, "waiting.py", "requests", count) as process:
        command = [*ONE_LOOK, "--locals", "--pid", str(process.pid)]
        text = subprocess.check_output(command, text=True)
        read = re.search(r"The variables of ([\d,]+) of these", text)
        taken = f"{milliseconds(*command, runs=runs, patience=60):,.0f} ms, {len(text) / 1000:.0f} KB of text"
        row(f"`-l` of {count:,} tasks, {version}", taken + (f", {read[1]} read" if read else ""), "")


def fork_row(version: str, count: int, runs: int) -> None:
    with target(version, "crowd.py", "workers", count) as process:
        taken = milliseconds(*ONE_LOOK, "--subprocesses", "--native", "--pid", process.pid, runs=runs, patience=60)
    row(f"`-s -n` of {count} forks, {version}", f"{taken:,.0f} ms", "")


def library_row(version: str, count: int, runs: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["cc", "-shared", "-xc", "/dev/null", "-o", f"{folder}/0.so"], check=True)
        for number in range(1, count):
            shutil.copy(f"{folder}/0.so", f"{folder}/{number}.so")
        with target(version, "crowd.py", "libraries", folder) as process:
            taken = milliseconds(*ONE_LOOK, "--pid", process.pid, runs=runs)
    row(f"{count:,} libraries, {version}", f"{taken:.0f} ms", "")


def merge_row(count: int, runs: int) -> None:
    """Each dump is of a rank on a host of its own, with 20 threads."""
    with tempfile.TemporaryDirectory() as folder, target("3.14", "waiting.py", "threads", 20) as process:
        saved = json.loads(subprocess.check_output([OURS, "dump", "--json", "--pid", str(process.pid)]))
        paths = [Path(folder, f"{rank}.json") for rank in range(count)]
        for rank, path in enumerate(paths):
            saved["processes"][0].update(host=f"gpu-{rank}", rank=rank)
            path.write_text(json.dumps(saved))
        command = [OURS, "dump", "--merge", *paths]
        taken = f"{milliseconds(*command, runs=runs, patience=60):,.0f} ms, {peak_megabytes(*command):.0f} MB"
        size = sum(path.stat().st_size for path in paths) / 1e6
    row(f"`--merge` of {count:,} dumps, {size:.0f} MB", taken, "")


def dump(effort: Effort) -> None:
    heading("One dump", "pystack-sample", "Peer")
    for version in effort.rows(["3.14", "3.9"]):
        thread_rows(version, effort.count(9))
    for version, count in effort.rows(list(itertools.product(("3.14", "3.12"), (10_000, 100_000)))):
        task_row(version, count, effort.count(5))
    library_row("3.14", effort.count(1000, 10), effort.count(9))
    for version in effort.rows(["3.15", "3.12", "3.9"]):
        locals_row(version, effort.count(100_000, 1000), effort.count(5))
    for version in effort.rows(["3.14", "3.12"]):
        fork_row(version, effort.count(200, 5), effort.count(5))
    merge_row(effort.count(4096, 8), effort.count(3))
