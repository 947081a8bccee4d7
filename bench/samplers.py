"""Runs pystack-sample and its peers in the same way, and reads their stacks."""

import json
import math
import os
import re
import resource
import select
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tools"))
import interpreters  # noqa: E402

OURS = Path(os.environ.get("PYSTACK_BUILD", ROOT / "build")).resolve() / "pystack-sample"
PATIENCE = 8  # Seconds that a sampler may take beyond its duration.
PATIENCE_TO_ATTACH = 5
python = interpreters.python


def py_spy() -> Path:
    return interpreters.install("py-spy", "py-spy")


def austin() -> Path:
    return interpreters.install("austin", "austin")


def watch(process: subprocess.Popen[bytes], seconds: int) -> tuple[resource.struct_rusage, int]:
    """Waits for a sampler, and gives its use of resources and its peak memory in KiB.

    py-spy counts its --duration in samples, and overruns it when it is behind. So its stdout is a pipe, and it
    is interrupted `seconds` after its first line, which it prints once it has attached.
    """
    pipes = [process.stdout] if process.stdout else []
    deadline = time.monotonic() + (PATIENCE_TO_ATTACH if pipes else seconds + PATIENCE)
    interrupt_at, peak = math.inf, 0
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        # The peak in the rusage would include the memory that the child shared with this script before its exec.
        found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
        peak = int(found[1]) if found else peak
        if time.monotonic() > deadline:
            process.kill()
            raise subprocess.TimeoutExpired(process.args, seconds + PATIENCE)
        if time.monotonic() >= interrupt_at:
            os.kill(process.pid, signal.SIGINT)
            interrupt_at = math.inf
        if select.select(pipes, [], [], 0.02)[0]:
            pipes, interrupt_at = [], time.monotonic() + seconds
            deadline = interrupt_at + PATIENCE
    process.returncode = ended[1]
    return ended[2], peak


@dataclass
class Recording:
    stacks: Counter[tuple[str, ...]]  # By function names, outermost first.
    cpu_percent: float
    peak_megabytes: float
    summary: str  # What pystack-sample wrote to its stderr.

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
            return [austin(), "-i", 10**6 // rate, "-x", seconds, "-o", file, "-p", pid]
        common: list[object] = ["record", "-p", pid, "-r", rate, "-i", "-f", "raw", "-o", file, *self.flags]
        if self.name == "py-spy":
            return [py_spy(), *common]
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
        with tempfile.NamedTemporaryFile() as file, tempfile.TemporaryFile("w+", errors="replace") as summary:
            command = list(map(str, self.command(pid, rate, seconds, Path(file.name))))
            start = time.monotonic()
            stdout = subprocess.PIPE if self.name == "py-spy" else subprocess.DEVNULL
            stderr = summary.fileno() if self.name == "pystack-sample" else subprocess.DEVNULL
            with subprocess.Popen(command, stdout=stdout, stderr=stderr) as process:
                usage, peak = watch(process, seconds)
            cpu = (usage.ru_utime + usage.ru_stime) / (time.monotonic() - start)
            stacks = self.read(Path(file.name).read_text(errors="replace"))
            summary.seek(0)
            return Recording(stacks, 100 * cpu, peak / 1024, summary.read())

    def seconds_in(self, *command: object) -> dict[str, float]:
        """Runs the command at the sampler's default rate, and gives the time that it reports for each function."""
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder) / "profile.json"
            program = py_spy() if self.name == "py-spy" else OURS
            arguments = [program, "record", "-f", "speedscope", "-o", file, *self.flags, "--", *command]
            # py-spy can fail after it has written the profile, when it finds that its child has gone.
            subprocess.run(list(map(str, arguments)), capture_output=True, check=False, timeout=20)
            document = json.loads(file.read_text())
        names = [frame["name"] for frame in document["shared"]["frames"]]
        seconds: dict[str, float] = defaultdict(float)
        for thread in document["profiles"]:
            unit = {"seconds": 1, "milliseconds": 1e-3}[thread["unit"]]
            for stack, weight in zip(thread["samples"], thread["weights"], strict=True):
                for name in {names[frame] for frame in stack}:
                    seconds[name] += weight * unit
        return seconds


def ours(*versions: str) -> list[Sampler]:
    return [Sampler("pystack-sample", version) for version in versions]


PEERS = [Sampler("tachyon", "3.15"), Sampler("py-spy", "3.14", ("--nonblocking",)), Sampler("Austin", "3.13")]
