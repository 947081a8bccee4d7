#!/usr/bin/env python3
"""Measures pystack-sample beside its peers, and prints the tables of docs/reference/performance.md as Markdown.

It measures build/pystack-sample, or the program in the folder that PYSTACK_BUILD names.
"""

import argparse
import os
import platform
import re
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import accuracy
import convert
import dumps
import fleets
import gate
import memory
import rotation
import sampling
import watching
from samplers import OURS, austin, py_spy, python
from tables import Effort

DEFAULT_TABLES: dict[str, Callable[[Effort], None]] = {
    "speed": sampling.speed,
    "native": sampling.native,
    "cost": sampling.cost,
    "tags": sampling.tags,
    "fleet": fleets.fleet,
    "slowdown": sampling.slowdown,
    "truth": accuracy.truth,
    "brief": accuracy.brief_calls,
    "time": accuracy.true_time,
    "dump": dumps.dump,
    "heap": memory.heap,
    "rotation": rotation.rotation,
    "convert": convert.convert,
}
TABLES = DEFAULT_TABLES | {
    "pauses": accuracy.pauses,
    "gate": gate.gate,
    "watch": watching.watch,
    "memory": memory.slowdown,
}


def version_of(program: Path) -> str:
    return subprocess.check_output([program, "--version"], text=True).split()[-1]


def print_setup() -> None:
    cpu = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(
        f"Machine: {len(os.sched_getaffinity(0))} cores of {cpu[1] if cpu else platform.machine()},",
        f"{platform.freedesktop_os_release()['PRETTY_NAME']}, Linux {platform.release().partition('-')[0]}.",
    )
    print(
        f"Versions: pystack-sample {version_of(OURS)}, py-spy {version_of(py_spy())}, Austin {version_of(austin())},",
        f"tachyon of CPython {version_of(python('3.15'))}, `asyncio ps` of CPython {version_of(python('3.14'))}.",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    choices = f"any of {', '.join(TABLES)}. Default: all but {' and '.join(sorted(TABLES.keys() - DEFAULT_TABLES))}"
    parser.add_argument("tables", nargs="*", metavar="TABLE", default=list(DEFAULT_TABLES), help=choices)
    parser.add_argument("--quick", action="store_true", help="only try that the tables work; the figures mean nothing")
    options = parser.parse_args()
    if unknown := [name for name in options.tables if name not in TABLES]:
        parser.error(f"no table is called {unknown[0]}")
    print_setup()
    for name in options.tables:
        print(f"\n`bench/run.py {name}`", flush=True)
        start = time.monotonic()
        TABLES[name](Effort(options.quick))
        print(f"({name} took {time.monotonic() - start:.0f} s)", file=sys.stderr)


if __name__ == "__main__":
    main()
