"""The lab of the integration tests, with the sampler and the interpreter both under Wine."""

import contextlib
import json
import os
import signal
import subprocess
from pathlib import Path

import wine
from harness import BUILD, PROGRAMS, Lab

HERE = Path(__file__).parent
SAMPLER = BUILD / "pystack-sample.exe"
ALL = [*wine.MINORS, "3.13t", "3.14t"]
USUAL = ["3.12", "3.14"]


class WineLab(Lab):
    def __init__(self, folder, version):
        self.folder = folder
        self.version = version
        self.python = wine.python(version)
        self.processes = []

    def unix_processes(self):
        """The command lines of all that this lab has started, at any remove, by their ids on Unix."""
        found = {}
        for entry in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if f"PYSTACK_LAB={self.folder}".encode() in (entry / "environ").read_bytes().split(b"\0"):
                    found[int(entry.name)] = (entry / "cmdline").read_text(errors="replace")
        return found

    def close(self):
        # What a program of Windows starts is no child of it on Unix.
        for pid in self.unix_processes():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        super().close()

    def spawn(self, program, *arguments, env=(), **options):
        words = [wine.path_of(word) if isinstance(word, Path) else word for word in arguments]
        path = ";".join(map(wine.path_of, [PROGRAMS, HERE]))
        env = {"PYTHONPATH": path, "PYTHONUTF8": "1", "PYSTACK_LAB": str(self.folder), **dict(env)}
        return super().spawn(wine.LOADER, program, *words, env=env, **options)

    def start(self, source, *arguments, **env):
        """Runs a program until it is ready. Its id on Windows is the process's `id`."""
        process = self.spawn(self.python, self.script(source), *arguments, env=env)
        line = process.stdout.readline()
        assert line, process.stderr.read()
        process.truth = json.loads(line)
        process.id = process.truth["pid"]
        return process

    def run(self, *arguments, exits=0, stdin=""):
        process = self.spawn(SAMPLER, *arguments)
        out, err = process.communicate(stdin, timeout=120)
        assert process.returncode == exits, err
        return out, err

    def library(self, source):
        path = self.folder / Path(source).with_suffix(".dll")
        subprocess.run([wine.COMPILER, "-O2", "-shared", HERE / source, "-o", path], check=True)
        return path
