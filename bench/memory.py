"""What `--mode memory` costs its target, beside memray, and what `dump --heap` takes."""

import contextlib
import json
import re
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from samplers import OURS, python, watch
from tables import TARGETS, Effort, heading, percents, row, target

VERSION = "3.13"


def work(tool: str, records: int, batch: int) -> tuple[float, int]:
    """Its seconds and page faults, from when the tool is ready. All run on the interpreter that has memray."""
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as running:
        wrapper = ["-m", "memray", "run", "-q", *tool.split()[1:], "-o", f"{folder}/out"] if "memray" in tool else []
        command = [
            str(python(VERSION, "memray")),
            *wrapper,
            str(TARGETS / "allocator.py"),
            "builds",
            str(records),
            str(batch),
        ]
        process = running.enter_context(
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        )
        assert process.stdout and process.stdout.readline()
        if "pystack" in tool:
            flags = [*tool.split()[1:], "--pid", str(process.pid), "--ready-fd", "1", "-o", f"{folder}/out.pb.gz"]
            ours = running.enter_context(
                subprocess.Popen([OURS, *flags], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
            )
            assert ours.stdout and ours.stdout.readline()
        seconds, faults = process.communicate("\n")[0].split()
        return float(seconds), int(faults)


def slowdown(effort: Effort) -> None:
    tools = ["pystack-sample", "pystack-sample --mode memory", "memray", "memray --trace-python-allocators"]
    records = effort.count(300_000, 1000)
    heading("Records in a batch", "Page faults a second", *(f"`{tool}`" for tool in tools))
    for batch in effort.rows([1000, 10_000, 100_000]):
        losses: dict[str, list[float]] = {tool: [] for tool in tools}
        fault_rates = []
        for _ in range(effort.count(11)):
            for tool in tools:
                alone, faults = work("", records, batch)
                losses[tool].append(100 * (work(tool, records, batch)[0] / alone - 1))
                fault_rates.append(faults / alone)
        row(f"{batch:,}", f"{statistics.median(fault_rates):,.0f}", *percents(map(statistics.median, losses.values())))


def heap(effort: Effort) -> None:
    heading("`dump --heap`, objects", "Time", "Peak memory", "The target's memory")
    for count in effort.rows([1_000_000, 10_000_000]):
        with target(VERSION, "allocator.py", "holds", count) as process, tempfile.TemporaryFile() as out:
            resident = re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            start = time.monotonic()
            with subprocess.Popen(
                [OURS, "dump", "--heap", "--json", "--for", "0", "--pid", str(process.pid)], stdout=out
            ) as ours:
                peak = watch(ours, 60)[1]
            seconds = time.monotonic() - start
            out.seek(0)
            assert resident and json.load(out)["processes"][0]["heap"]["holders"][0]["count"] > count
            row(f"{count:,}", f"{seconds:.2f} s", f"{peak / 1024:.0f} MB", f"{int(resident[1]) / 1024:.0f} MB")
