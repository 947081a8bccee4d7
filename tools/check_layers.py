#!/usr/bin/env python3
"""Checks that includes in src/ point down the layers, and that systems and versions stay in their folders."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# Each folder may use these, and all that they may use. docs/architecture.md has the same table.
USES = {
    "base": [],
    "target": ["base"],
    "image": ["target"],
    "corefile": ["image"],
    "profile": ["base"],
    "platform": ["target"],
    "python": ["image", "profile"],
    "native": ["image", "profile"],
    "snapshot": ["python", "native"],
    "diagnosis": ["snapshot"],
    "sampler": ["diagnosis"],
    "output": ["diagnosis"],
    "input": ["profile"],
    "top": ["output"],
    "api": ["platform", "snapshot"],
    "cli": ["corefile", "input", "platform", "sampler", "top"],
}
OUR_INCLUDE = re.compile(r'#include "(\w+)/')
OF_A_SYSTEM = re.compile(
    r"#\s*include <((sys|linux|mach)/|(unistd|fcntl|poll|pwd|grp|dlfcn|windows)\.h)"
    r"|#\s*(el)?if.*\b(__linux__|__APPLE__|_WIN32)\b"
)
OF_A_VERSION = re.compile(r"\bm(aj|in)or_number\b|\bversion(\(\))?\.hex\b|Python\.h")


def reach(folder: str) -> set[str]:
    return {folder}.union(*map(reach, USES[folder]))


def faults(path: Path, line: str) -> Iterator[str]:
    folder = path.parts[0]
    if (include := OUR_INCLUDE.match(line)) and include[1] in USES and include[1] not in reach(folder):
        yield f"{folder} may not use {include[1]}"
    if OF_A_SYSTEM.match(line) and folder != "platform":
        yield "only platform may depend on the operating system"
    if OF_A_VERSION.search(line) and path.parts[:2] != ("python", "layout"):
        yield "only python/layout may depend on CPython's version"


def main(source: Path) -> int:
    found = [
        f"{path}:{number}: {fault}"
        for path in sorted([*source.rglob("*.h"), *source.rglob("*.cpp")])
        for number, line in enumerate(path.read_text().splitlines(), 1)
        for fault in faults(path.relative_to(source), line)
    ]
    print("\n".join(found) or "the layers hold")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).resolve().parents[1] / "src"))
