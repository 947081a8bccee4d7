#!/usr/bin/env python3
"""What conda-forge has for macOS builds.

usage: macos.py --zig        prints the folder of zig
       macos.py --zlib CPU   prints the path of zlib for aarch64 or x86_64
"""

import os
import sys
from pathlib import Path

import interpreters

PLATFORMS = {"aarch64": "osx-arm64", "x86_64": "osx-64"}

# conda-forge has no 3.15 for macOS.
MINORS = [minor for minor in interpreters.MINORS if minor != "3.15"]


def zig() -> Path:
    return interpreters.install("zig", "zig=0.15")


def _options(cpu: str) -> tuple[str, ...]:
    os.environ["CONDA_OVERRIDE_OSX"] = "13.0"
    return f"--platform={PLATFORMS[cpu]}", "--no-deps"


def python_home(name: str, cpu: str) -> Path:
    """Its files, which nothing here can run."""
    return interpreters.python(name, *_options(cpu)).parents[1]


def zlib(cpu: str) -> Path:
    return interpreters.install("", "libzlib=1", *_options(cpu)).parent / "lib/libz.1.dylib"


if __name__ == "__main__":
    print(zig().parent if sys.argv[1] == "--zig" else zlib(sys.argv[2]))
