#!/usr/bin/env python3
"""Runs each fuzzer for so many seconds of its own CPU time. `.ci/full fuzz` installs and builds what they need.

usage: fuzz.py SECONDS [TARGET...]

The inputs that reached new code stay in build-sanitize/corpus for the next run, and one that fails is left in
build-sanitize/faults. `PYSTACK_FUZZ=TARGET build-sanitize/fuzz FILE` repeats it. Once the fault is mended, move the
file to tests/fuzz/faults/TARGET, where the unit tests replay it. offsets, walk, objects, heap and tasks damage what is
read of live processes, so their faults need a test on the fake target instead.
"""

import contextlib
import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import fuzz_seeds
import interpreters

ROOT = Path(__file__).parents[1]
BUILD = Path(os.environ.get("PYSTACK_BUILD", ROOT / "build-sanitize"))

# tests/fuzz/entry.cpp limits the CPU time of an input, which leaves only one that blocks to libFuzzer's time-out.
LIMITS = ["-timeout=1200", "-rss_limit_mb=2500"]
# Weighing inputs by their entropy would take up to half the time.
FLAGS = [*LIMITS, "-entropic=0", "-len_control=0", "-print_funcs=0", "-print_final_stats=1"]


@contextlib.contextmanager
def subjects() -> Iterator[list[int]]:
    """Without random hashes, so that an input does much the same to the next run's."""
    with contextlib.ExitStack() as stack:
        processes = []
        for name in fuzz_seeds.SUBJECTS:
            command = [str(interpreters.python(*name.split())), "-B", str(ROOT / "tests/fuzz/subject.py")]
            process = subprocess.Popen(command, stdout=subprocess.PIPE, env={"PYTHONHASHSEED": "0"})
            processes.append(stack.enter_context(process))
            stack.callback(process.kill)
        if not all(process.stdout and process.stdout.readline() for process in processes):
            sys.exit("error: tests/fuzz/subject.py has ended")
        yield [process.pid for process in processes]


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def fuzz(target: str, seconds: int, pids: list[int]) -> bool:
    corpus, log = BUILD / "corpus" / target, BUILD / "corpus" / f"{target}.log"
    corpus.mkdir(parents=True, exist_ok=True)
    seeds = fuzz_seeds.SEEDS[target]()
    for number, seed in enumerate(seeds):
        (corpus / f"seed-{number}").write_bytes(seed)
    longest = max(4096, 2 * max(map(len, seeds)))
    command = [str(BUILD / "fuzz"), *FLAGS, f"-max_len={longest}", f"-artifact_prefix=faults/{target}-", str(corpus)]
    environment = {**os.environ, "PYSTACK_FUZZ": target, "PYSTACK_FUZZ_PIDS": " ".join(map(str, pids))}
    start, used = time.monotonic(), 0.0
    with log.open("w") as errors, subprocess.Popen(command, cwd=BUILD, env=environment, stderr=errors) as process:
        while process.poll() is None:
            used = cpu_seconds(process.pid)
            if used >= seconds:
                process.send_signal(signal.SIGUSR1)  # It ends after its present input.
            time.sleep(0.2)
    text = log.read_text(errors="replace")
    if process.returncode != 0:
        print(f"{target}: FAILED", *(line for line in text.splitlines() if not re.match(r"#\d", line)), sep="\n")
        return False
    inputs, edges = (int(re.findall(pattern, text)[-1]) for pattern in (r"executed_units: (\d+)", r" cov: (\d+)"))
    spent = f"{used:.0f} s of CPU in {time.monotonic() - start:.0f} s"
    print(f"{target}: clean after {spent}: {inputs:,} inputs, {edges:,} edges", flush=True)
    return True


def main(seconds: int, targets: list[str]) -> bool:
    (BUILD / "faults").mkdir(exist_ok=True)
    with subjects() as pids, ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return all(list(pool.map(lambda target: fuzz(target, seconds, pids), targets)))


if __name__ == "__main__":
    if len(sys.argv) < 2 or not sys.argv[1].isdigit() or not set(sys.argv[2:]) <= set(fuzz_seeds.SEEDS):
        sys.exit(f"{__doc__}\nThe targets: {' '.join(fuzz_seeds.SEEDS)}")
    sys.exit(0 if main(int(sys.argv[1]), sys.argv[2:] or list(fuzz_seeds.SEEDS)) else 1)
