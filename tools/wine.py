"""conda-forge's CPythons for Windows, and the Wine that runs them."""

import contextlib
import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

import interpreters

# conda-forge has no 3.15 for Windows.
MINORS = [minor for minor in interpreters.MINORS if minor != "3.15"]
COMPILER = "x86_64-w64-mingw32-gcc-posix"
PREFIX = interpreters.CACHE / "wine"
ENVIRONMENT = {
    "WINEPREFIX": str(PREFIX),
    "WINEDEBUG": "-all",
    "WINEDLLOVERRIDES": "mscoree,mshtml=",
    "LC_ALL": "C.UTF-8",
}

# Debian's `wine` is a script that warns of a missing wine32 on stderr.
LOADER = "/usr/lib/wine/wine64"


def python(name: str) -> Path:
    home = interpreters.python(name, "--platform=win-64").parents[1]
    # A package for no system may add this, and Wine then finds it in place of `Lib`.
    shutil.rmtree(home / "lib", ignore_errors=True)
    return home / "python.exe"


def path_of(path: Path) -> str:
    return "Z:" + str(path).replace("/", "\\")


def _run(*command: str) -> None:
    nothing = subprocess.DEVNULL
    subprocess.run(command, check=True, stdin=nothing, stdout=nothing, stderr=nothing)


@contextlib.contextmanager
def running() -> Iterator[None]:
    """Keeps Wine's own processes up, so that they inherit no pipe of a program's, and do not start anew for each."""
    os.environ.update(ENVIRONMENT)
    PREFIX.mkdir(parents=True, exist_ok=True)
    finished = PREFIX / ".installed"
    if not finished.exists():
        _run(LOADER, "wineboot", "-i")
        _run(LOADER, "winecfg", "-v", "win10")
        finished.touch()
    pipe, nothing = subprocess.PIPE, subprocess.DEVNULL
    with subprocess.Popen([LOADER, "cmd"], stdin=pipe, stdout=pipe, stderr=nothing) as shell:
        assert shell.stdout
        shell.stdout.readline()
        yield
