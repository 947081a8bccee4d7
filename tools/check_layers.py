#!/usr/bin/env python3
"""Checks that includes in src/ point down the layers, and that systems and versions stay in their folders."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# Each folder may use these, and all that they may use. docs/architecture.md has the same table.
USES = {
    "base": [],
    "arch": ["base"],
    "target": ["arch"],
    "image": ["target"],
    "corefile": ["image"],
    "platform": ["target"],
    "libraries": ["base"],
    "profile": ["libraries"],
    "python": ["image", "profile"],
    "native": ["image", "profile"],
    "snapshot": ["python", "native"],
    "record": ["platform", "snapshot"],
    "dump": ["snapshot"],
    "sources": ["corefile", "dump", "platform"],
    "web": ["base"],
    "formats": ["profile", "web"],
    "top": ["formats", "record"],
    "watch": ["dump", "record"],
    "api": ["dump", "platform"],
    "cli": ["sources", "top", "watch"],
}
OUR_INCLUDE = re.compile(r'#include "(\w+)/')
HEADER_OF_A_SYSTEM = re.compile(
    r"\s*#\s*include <((sys|linux|mach|mach-o)/|(unistd|fcntl|poll|pwd|grp|dlfcn|pthread|windows)\.h)"
)
# GCC and Clang have these on every system, MinGW too, so no cross build shows that MSVC lacks them.
HEADER_THAT_MSVC_LACKS = re.compile(
    r"\s*#\s*include <((bits|ext)/|(cxxabi|unwind|cpuid|x86intrin|strings|dirent|getopt|libgen|semaphore)\.h)"
)
NOT_BUILT_FOR_WINDOWS = {"linux", "macos", "posix", "elf", "macho"}
# Every way to ask for a system is one of these directives. They may ask only for the CPU or the compiler.
CONDITION = re.compile(r"\s*#\s*(el)?if(n?def)?\b")
OF_NO_SYSTEM = {"defined", "__aarch64__", "__x86_64__", "_M_ARM64", "_M_X64", "__GNUC__", "__clang__", "_MSC_VER"}
OF_A_VERSION = re.compile(r"\bm(aj|in)or_number\b|\bversion(\(\))?\.hex\b|Python\.h")


def reach(folder: str) -> set[str]:
    return {folder}.union(*map(reach, USES[folder]))


def faults(path: Path, line: str) -> Iterator[str]:
    folder = path.parts[0]
    if (include := OUR_INCLUDE.match(line)) and include[1] in USES and include[1] not in reach(folder):
        yield f"{folder} may not use {include[1]}"
    if HEADER_OF_A_SYSTEM.match(line) and folder != "platform":
        yield "only platform may depend on the operating system"
    if HEADER_THAT_MSVC_LACKS.match(line) and NOT_BUILT_FOR_WINDOWS.isdisjoint(path.parts):
        yield "MSVC lacks this header"
    if (condition := CONDITION.match(line)) and folder != "platform":
        names = re.findall(r"\b[A-Za-z_]\w*", line[condition.end() :].partition("//")[0])
        if others := sorted(set(names) - OF_NO_SYSTEM):
            yield f"outside platform, a condition may ask only for the CPU or the compiler, not for {', '.join(others)}"
    if OF_A_VERSION.search(line) and path.parts[:2] != ("python", "layout"):
        yield "only python/layout may depend on CPython's version"


def lines_of(path: Path) -> Iterator[tuple[int, str]]:
    """Numbered, and joined where a backslash continues one."""
    number = 1
    for line in re.split(r"(?<!\\)\n", path.read_text()):
        yield number, line.replace("\\\n", "")
        number += 1 + line.count("\n")


def main(source: Path) -> int:
    found = [
        f"{path}:{number}: {fault}"
        for path in sorted([*source.rglob("*.h"), *source.rglob("*.cpp")])
        for number, line in lines_of(path)
        for fault in faults(path.relative_to(source), line)
    ]
    print("\n".join(found) or "the layers hold")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).resolve().parents[1] / "src"))
