#!/usr/bin/env python3
"""Programs from conda-forge, and CPython on musl, installed on first use into the user's cache.

usage: interpreters.py NAME       prints the path of that CPython: 3.14, 3.14t, 3.14.0, 3.13-musl, or 3.13+django
       interpreters.py --tools    prints the folder of the test runner, the linters and Node.js
       interpreters.py --tidy     prints the path of clang-tidy
       interpreters.py --packagers    prints the folder of pip, its build back end and rattler-build
"""

import fcntl
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import conda_tool

MINORS = ["3.8", "3.9", "3.10", "3.11", "3.12", "3.13", "3.14", "3.15"]
FREE_THREADED = ["3.13t", "3.14t"]
ON_MUSL = ["3.11-musl", "3.13-musl"]
TOOLS = ["python=3.13", "pytest=8", "pytest-xdist=3", "ruff=0.14", "mypy=1", "nodejs=24", "actionlint=1"]
PACKAGERS = ["python=3.13", "pip", "wheel", "scikit-build-core=1.1", "rattler-build=0.63"]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pystack-sample"


def create(home: Path, specs: Sequence[str]) -> None:
    shutil.rmtree(home, ignore_errors=True)
    if specs[0] in ON_MUSL:
        command = [str(Path(__file__).with_name("build_musl_python")), specs[0].removesuffix("-musl"), str(home)]
    else:
        installer = str(conda_tool.find(CACHE))
        command = [installer, "create", "-qy", "-p", str(home), "--override-channels", "-c", "conda-forge", *specs]
    subprocess.run(command, check=True, stdout=sys.stderr)


def install(program: str, *specs: str) -> Path:
    """The path of `program` in an environment that holds these packages."""
    home = CACHE / re.sub(r"[^\w.]+", "-", " ".join(specs))
    finished = home / ".installed"
    CACHE.mkdir(parents=True, exist_ok=True)
    if not finished.exists():
        # Tests run side by side, and the installer's own cache takes one writer at a time.
        with (CACHE / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not finished.exists():
                create(home, specs)
                finished.touch()
    return home / "bin" / program


def python(name: str, *packages: str) -> Path:
    if name in ON_MUSL:
        return install("python", name)
    number = name.removesuffix("t")
    minor = int(number.split(".")[1])
    exactly = "==" if number.count(".") == 2 else "="
    build = f"=*_cp3{minor}{name.removeprefix(number)}" if minor >= 13 else ""
    return install("python", f"python{exactly}{number}{build}", *packages)


if __name__ == "__main__":
    if sys.argv[1] == "--tidy":
        # Debian 12's spends most of its time in system headers, which this one skips.
        print(install("clang-tidy", "clang-tools=22", "clang=22"))
    elif sys.argv[1] == "--packagers":
        print(install("pip", *PACKAGERS).parent)
    else:
        print(install("pytest", *TOOLS).parent if sys.argv[1] == "--tools" else python(*sys.argv[1].split("+")))
