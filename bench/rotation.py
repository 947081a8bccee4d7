"""The sampler's memory on a program that never repeats a stack or a thread."""

import re
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from samplers import OURS
from tables import Effort, heading, row, target

LOOKS = 3


def peak_megabytes(pid: int) -> str:
    (kilobytes,) = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return f"{int(kilobytes) / 1024:.0f} MB"


def measure(flags: str, interval: int) -> list[str]:
    with tempfile.TemporaryDirectory() as folder, target("3.14", "novelty.py") as process:
        command = [str(OURS), "--pid", str(process.pid), "-o", "app.pb.gz", *flags.split()]
        with subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) as sampler:
            peaks = []
            for _ in range(LOOKS):
                time.sleep(interval)
                peaks.append(peak_megabytes(sampler.pid))
            sampler.terminate()
    return [f"`{flags}`" if flags else "No flags", *peaks]


def rotation(effort: Effort) -> None:
    interval = effort.count(6)
    heading("Peak memory", *(f"After {interval * look} s" for look in range(1, LOOKS + 1)))
    # The targets sleep most of the time, so the rows can be measured side by side.
    with ThreadPoolExecutor() as pool:
        for cells in pool.map(lambda flags: measure(flags, interval), ("", "--rotate 1s", "--rotate 1s --native")):
            row(*cells)
