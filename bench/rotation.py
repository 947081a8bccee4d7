#!/usr/bin/env python3
"""Prints the table of docs/fleets.md: the sampler's memory on a program that never repeats a stack or a thread.

usage: rotation.py [SECONDS]
"""

import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from run import heading, row, target
from samplers import OURS

LOOKS = 3


def peak_megabytes(pid: int) -> str:
    (kilobytes,) = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return f"{int(kilobytes) / 1024:.0f} MB"


def measure(flags: str, seconds: float) -> None:
    with tempfile.TemporaryDirectory() as folder, target("3.14", "novelty.py") as process:
        command = [str(OURS), "--pid", str(process.pid), "-o", "app.pb.gz", *flags.split()]
        with subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) as sampler:
            peaks = []
            for _ in range(LOOKS):
                time.sleep(seconds / LOOKS)
                peaks.append(peak_megabytes(sampler.pid))
            sampler.terminate()
        summary = subprocess.check_output([OURS, "report", *Path(folder).iterdir()], text=True)
        row(f"`{flags}`" if flags else "None", *peaks, *re.findall(r"at ([\d,]+ Hz) of", summary))


def main(seconds: float) -> None:
    heading("Flags", *(f"Peak after {seconds * look / LOOKS:.0f} s" for look in range(1, LOOKS + 1)), "Rate achieved")
    for flags in ("", "--rotate 1s", "--rotate 1s --native"):
        measure(flags, seconds)


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else 15)
