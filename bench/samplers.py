"""Runs pystack-sample and its peers in the same way, and reads their stacks."""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tools"))
import interpreters  # noqa: E402

OURS = ROOT / "build/pystack-sample"
python = interpreters.python


def py_spy() -> Path:
    return interpreters.install("py-spy", "py-spy")


@dataclass
class Recording:
    stacks: Counter[tuple[str, ...]]  # By function names, outermost first.
    cpu_percent: float
    peak_megabytes: float

    def holding(self, name: str) -> int:
        return sum(count for stack, count in self.stacks.items() if name in stack)


@dataclass
class Sampler:
    name: str
    version: str  # Of the CPython that it is to read.
    flags: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{' '.join([self.name, *self.flags])}, {self.version}"

    def command(self, pid: int, rate: int, seconds: int, file: Path) -> list[object]:
        if self.name == "tachyon":
            module: list[object] = [python("3.15"), "-m", "profiling.sampling", "attach", "--all-threads"]
            return [*module, "-r", rate, "-d", seconds, "--collapsed", "-o", file, *self.flags, pid]
        if self.name == "Austin":
            return [interpreters.install("austin", "austin"), "-i", 10**6 // rate, "-x", seconds, "-o", file, "-p", pid]
        common: list[object] = ["record", "-p", pid, "-r", rate, "-i", "-f", "raw", "-o", file, *self.flags]
        if self.name == "py-spy":  # It counts its duration in samples, and overruns when it is behind.
            return ["timeout", "-s", "INT", seconds, py_spy(), *common]
        return [OURS, *common, "-d", seconds]

    def read(self, text: str) -> Counter[tuple[str, ...]]:
        name = r"([^:;]+):-?\d+(?:;|$)" if self.name in ("tachyon", "Austin") else r"([^;]+?) \([^;]*"
        stacks: Counter[tuple[str, ...]] = Counter()
        for line in text.splitlines():
            frames, _, count = line.rpartition(" ")
            if count.isdigit() and not line.startswith("#"):
                stack = tuple(re.findall(name, re.sub(r"^(tid:\d+|P\d+;T[^;]+);?", "", frames)))
                stacks[stack] += 1 if self.name == "Austin" else int(count)  # Austin has a line for each sample.
        return stacks

    def record(self, pid: int, rate: int, seconds: int) -> Recording:
        with tempfile.NamedTemporaryFile() as file:
            command = list(map(str, self.command(pid, rate, seconds, Path(file.name))))
            start = time.monotonic()
            process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            # The kernel's count at the end includes the memory that the child shared with us before its exec.
            peak = 0
            while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
                found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
                peak = int(found[1]) if found else peak
                time.sleep(0.05)
            process.returncode = ended[1]
            cpu = (ended[2].ru_utime + ended[2].ru_stime) / (time.monotonic() - start)
            return Recording(self.read(Path(file.name).read_text(errors="replace")), 100 * cpu, peak / 1024)
