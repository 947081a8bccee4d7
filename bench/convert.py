"""How long `report` takes to read a million distinct stacks and write them in each format."""

import os
import random
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from samplers import OURS
from tables import Effort, heading, row

FORMATS = ["text", "collapsed", "pprof", "html", "svg", "speedscope", "firefox", "chrometrace"]
FRAMES = [f"function_{n // 4} (/srv/app/module_{n // 100}.py:{n % 100 + 1})" for n in range(20_000)]


def program(count: int, rng: random.Random) -> Iterator[str]:
    """As in a real program, each stack branches off another, some frames from its end. About 20 deep."""
    callers = [";".join(FRAMES[:8])]
    for number in range(count):
        stack = ";".join([rng.choice(callers), *rng.choices(FRAMES, k=rng.randint(1, 2))])
        if number < count // 10:
            callers.append(stack)
        yield stack


def measure(source: Path, form: str, target: Path) -> None:
    start = time.perf_counter()
    process = subprocess.Popen([OURS, "report", source, "-f", form, "-o", target], stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status != 0:
        raise SystemExit(f"error: converting {source.name} to {form} failed")
    size = target.stat().st_size / 1e6
    row(f"{source.name} to {form}", f"{seconds:.1f} s", f"{usage.ru_maxrss / 1e3:,.0f} MB", f"{size:,.1f} MB")


def convert(effort: Effort) -> None:
    stacks = effort.count(1_000_000, 1000)
    with tempfile.TemporaryDirectory() as name:
        source = Path(name) / "collapsed"
        rng = random.Random(1)
        with source.open("w") as file:
            file.writelines(f"{stack} {rng.randint(1, 9)}\n" for stack in program(stacks, rng))
        heading(f"{stacks:,} stacks, {source.stat().st_size / 1e6:,.0f} MB", "Time", "Memory", "Size")
        for form in FORMATS:
            target = Path(name) / ("pprof" if form == "pprof" else "out")
            measure(source, form, target)
            if form == "pprof":
                measure(target, "text", Path(name) / "out")
            target.unlink()
