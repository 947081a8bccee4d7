"""Starts programs on real interpreters, runs the sampler, and reads what it wrote."""

import contextlib
import json
import os
import platform
import signal
import subprocess
import textwrap
import time
from collections import Counter
from pathlib import Path

import interpreters
import pytest

PROGRAMS = Path(__file__).parent / "programs"
BUILD = Path(os.environ.get("PYSTACK_BUILD") or Path(__file__).parents[2] / "build")
SAMPLER = BUILD / "pystack-sample"
USUAL = "3.14"
ELSEWHERE = {"debian": "/usr/bin/python3", "debian-debug": "/usr/bin/python3-dbg"}
SERVERS = "3.12+uvicorn+uvloop+gevent+gunicorn+anyio"
ALL = [*interpreters.MINORS, *interpreters.FREE_THREADED, *ELSEWHERE]
if os.environ.get("PYSTACK_ON_MUSL"):
    ALL += interpreters.ON_MUSL
ON_AARCH64 = platform.machine() == "aarch64"

# The numbers of futex, and of clock_nanosleep, pselect6 and select.
FUTEX, *SLEEPS = ("98", "115", "72") if ON_AARCH64 else ("202", "230", "270", "23")

needs_root = pytest.mark.skipif(os.geteuid() != 0 and not os.environ.get("CI"), reason="needs root")


def on(*versions):
    return pytest.mark.parametrize("version", versions)


def name_of(frame):
    """The bare name in a collapsed frame or a qualified name."""
    return frame.rsplit(" (", 1)[0].rpartition(".")[2]


def named(items, name):
    (item,) = (item for item in items if item["name"] == name)
    return item


def functions_of(thread_or_task):
    return [name_of(frame["function"]) for frame in thread_or_task["frames"]]


def wait_until(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.005)


def status_of(pid):
    lines = Path(f"/proc/{pid}/status").read_text(errors="replace").splitlines()
    return {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}


class PauseTrace:
    """Shows whether a sampler that runs `under` it has paused a thread.

    The target's voluntary switches would not: it also sleeps whenever the kernel moves one of its pages.
    """

    def __init__(self, lab):
        self.file = lab.folder / "pauses.trace"
        self.under = ["strace", "-f", "--seccomp-bpf", "-e", "trace=ptrace", "-A", "-o", self.file]

    def has_pause(self):
        return "ptrace(" in self.file.read_text()


def wait_for_state(pid, letters):
    wait_until(lambda: status_of(pid)["State"][0] in letters)


def has_ended(pid):
    try:
        return status_of(pid)["State"][0] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


def is_free(pid):
    """Whether no thread is stopped or traced."""
    states = [status_of(f"{pid}/task/{tid}") for tid in os.listdir(f"/proc/{pid}/task")]
    return all(state["State"][0] in "RS" and state["TracerPid"] == "0" for state in states)


def assert_same_stacks(process, truth):
    seen = {
        thread["name"]: {
            "tid": thread["tid"],
            "frames": [[frame["function"], frame.get("file"), frame.get("line")] for frame in thread["frames"]],
        }
        for thread in process["threads"]
    }
    assert truth["threads"]
    for name, thread in truth["threads"].items():
        assert seen[name] == thread, name
    assert not any("error" in thread for thread in process["threads"])


class Stacks(Counter):
    """Sample counts by tuple of collapsed frames."""

    @classmethod
    def parse(cls, text):
        lines = [line.rpartition(" ") for line in text.splitlines()]
        stacks = cls({tuple(frames.split(";")): int(count) for frames, _, count in lines})
        assert len(stacks) == len(lines), "a stack has two lines"
        return stacks

    def holding(self, name):
        return sum(count for stack, count in self.items() if name in map(name_of, stack))


class Lab:
    """One test's folder and processes."""

    def __init__(self, folder, version):
        self.folder = folder
        self.version = version
        self.python = Path(ELSEWHERE.get(version) or interpreters.python(*version.split("+")))
        self.processes = []

    def close(self):
        for process in self.processes:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        for process in self.processes:
            with process:
                pass

    def spawn(self, *command, env=(), **options):
        pipe = subprocess.PIPE
        environment = {**os.environ, "PYTHONPATH": str(PROGRAMS), "PYTHONDONTWRITEBYTECODE": "1", **dict(env)}
        options = {"stdin": pipe, "stdout": pipe, "stderr": pipe, "start_new_session": True, **options}
        self.processes.append(
            subprocess.Popen(list(map(str, command)), cwd=self.folder, env=environment, encoding="utf-8", **options)
        )
        return self.processes[-1]

    def script(self, source):
        if source.endswith(".py"):
            return PROGRAMS / source
        path = self.folder / "app.py"
        path.write_text("from support import *\n" + textwrap.dedent(source), encoding="utf-8")
        return path

    def start(self, source, command=(), **env):
        """Runs a program until it is ready. What it reported is in the process's `truth`; `ask` gets its last word."""
        process = self.spawn(*(command or [self.python]), self.script(source), env=env, stderr=None)
        process.truth = json.loads(process.stdout.readline())
        if reporter := process.truth.get("reporter"):
            wait_until(lambda: Path(f"/proc/{reporter}/syscall").read_text().split()[0] in SLEEPS)
        process.ask = lambda: json.loads(process.communicate("\n", timeout=20)[0])
        return process

    def compile(self, source, name, *flags, compiler="cc"):
        (self.folder / f"{name}.c").write_text(textwrap.dedent(source))
        subprocess.run([compiler, f"{name}.c", "-o", name, *map(str, flags)], cwd=self.folder, check=True)
        return self.folder / name

    def run(self, *arguments, exits=0, under=(), stdin="", **options):
        """Gives the sampler's stdout and stderr."""
        process = self.spawn(*under, SAMPLER, *arguments, **options)
        out, err = process.communicate(stdin, timeout=60)
        assert process.returncode == exits, err
        return out, err

    def dump(self, pid, *flags, **options):
        """A single look."""
        (process,) = json.loads(self.run("dump", "--json", "--for", 0, "--pid", pid, *flags, **options)[0])["processes"]
        return process

    def verdict(self, *arguments):
        """The first lines of the text, after a single look."""
        verdict = self.run("dump", *arguments, *([] if "--core" in arguments else ["--for", 0]))[0].partition("\n\n")[0]
        assert verdict.count("\n") < 10
        return verdict

    def record(self, *arguments, **options):
        """Gives the stacks. The summary is in their `summary`."""
        out, err = self.run("-o", "-", *arguments, **options)
        stacks = Stacks.parse(out)
        stacks.summary = err
        return stacks

    def report(self, *arguments):
        """The stacks of saved profiles."""
        return Stacks.parse(self.run("report", "-o", "-", *arguments)[0])

    def spawn_sampler(self, *arguments, **options):
        """It writes what `recorded` reads."""
        return self.spawn(SAMPLER, "-v", "-o", "out.folded", *arguments, **options)

    def record_in_background(self, *arguments, **options):
        """The same, once the sampler has attached."""
        sampler = self.spawn_sampler(*arguments, **options)
        assert any("runs CPython" in line for line in sampler.stderr)
        return sampler

    def recorded(self):
        return Stacks.parse((self.folder / "out.folded").read_text())
