#!/usr/bin/env python3
"""Times `report` as it reads a million distinct stacks and writes them in each format.

usage: convert.py [--stacks N] [--shape program|scattered] [FORMAT...]
"""

import argparse
import os
import random
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

SAMPLER = Path(__file__).resolve().parents[1] / "build" / "pystack-sample"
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


def scattered(count: int, rng: random.Random) -> Iterator[str]:
    """Ten frames at random, so that stacks share next to nothing: the most work for their size."""
    for _ in range(count):
        yield ";".join(rng.choices(FRAMES, k=10))


def measure(sampler: Path, source: Path, form: str, target: Path) -> None:
    start = time.perf_counter()
    process = subprocess.Popen([sampler, "report", source, "-f", form, "-o", target], stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status != 0:
        raise SystemExit(f"error: converting {source.name} to {form} failed")
    size = target.stat().st_size / 1e6
    print(
        f"| {source.name} | {form} | {seconds:.1f} s | {usage.ru_maxrss / 1e3:,.0f} MB | {size:,.1f} MB |", flush=True
    )


def main() -> None:
    shapes = {"program": program, "scattered": scattered}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("formats", nargs="*", default=FORMATS)
    parser.add_argument("--stacks", type=int, default=1_000_000)
    parser.add_argument("--shape", choices=shapes, default="program")
    parser.add_argument("--sampler", type=Path, default=SAMPLER)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        source = Path(name) / "collapsed"
        rng = random.Random(1)
        with source.open("w") as file:
            file.writelines(f"{stack} {rng.randint(1, 9)}\n" for stack in shapes[options.shape](options.stacks, rng))
        print(f"{options.stacks:,} stacks in {source.stat().st_size / 1e6:,.0f} MB\n")
        print("| From | To | Time | Memory | Size |\n|---|---|---|---|---|")
        for form in options.formats:
            target = Path(name) / ("pprof" if form == "pprof" else "out")
            measure(options.sampler, source, form, target)
            if form == "pprof":
                measure(options.sampler, target, "text", Path(name) / "out")
            target.unlink()


if __name__ == "__main__":
    main()
