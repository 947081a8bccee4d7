"""Compiles much of the standard library, and writes each code object's address and positions into two files."""

import sysconfig
import types
import warnings
from pathlib import Path

from support import block, ready

PACKAGES = ["", "asyncio", "collections", "email", "http", "importlib", "json", "logging", "unittest", "xml/etree"]


def with_nested(code):
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from with_nested(constant)


def positions(code):
    if hasattr(code, "co_positions"):
        return code.co_positions()
    import ctypes

    lines = [ctypes.pythonapi.PyCode_Addr2Line(ctypes.py_object(code), at) for at in range(0, len(code.co_code), 2)]
    return [(line, line, None, None) for line in lines]


warnings.simplefilter("ignore")
files = [file for package in PACKAGES for file in Path(sysconfig.get_path("stdlib"), package).glob("*.py")]
codes = [code for file in files for code in with_nested(compile(file.read_bytes(), str(file), "exec"))]
with open("addresses", "w") as addresses, open("positions", "w") as truth:
    for code in codes:
        print(id(code), file=addresses)
        text = "".join("{},{},{},{} ".format(*position) for position in positions(code))
        print(text.replace("None", "-1"), file=truth)
ready(count=len(codes))
block()
