"""Runs the sampler under caps on its address space and its CPU time, and makes the files that try its limits."""

import gzip
import json
import os
import struct
import subprocess

from harness import SAMPLER
from native_lab import frames_of, names

KI, MI, GI = 1 << 10, 1 << 20, 1 << 30


def run(lab, *arguments, memory=GI, seconds=20, exits=0):
    """Gives stdout and stderr. Past a cap the sampler has the status 125, or is killed."""
    process = lab.spawn("prlimit", f"--as={memory}", f"--cpu={seconds}", "--core=0", SAMPLER, *arguments)
    out, err = process.communicate("")
    assert process.returncode == exits, err
    return out, err


def dump(lab, target, *flags, **caps):
    """`target` is a process, or the path of a core."""
    subject = ["--core", target] if isinstance(target, os.PathLike) else ["--pid", target.pid]
    (process,) = json.loads(run(lab, "dump", "--json", *subject, *flags, **caps)[0])["processes"]
    return process


def native_names(lab, target, **caps):
    return names(frames_of(dump(lab, target, "--native", **caps)))


def assert_limit_of_report(lab, write, limit, words, **caps):
    """`write(count)` gives a file's bytes. A filter drops its samples, so that only the reader is tried."""
    for count, exits, message in (limit, 0, "the filters left no sample"), (limit + 1, 2, words):
        (lab.folder / "input").write_bytes(write(count))
        assert message in run(lab, "report", "input", "--focus", "no such name", exits=exits, **caps)[1]
    (lab.folder / "input").unlink()


def packed(data):
    return gzip.compress(data, 1)


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(tag, value):
    if isinstance(value, int):
        return varint(tag << 3) + varint(value)
    return varint(tag << 3 | 2) + varint(len(value)) + value


def pprof(more=b"", lines=1, depth=1, count=1, sample=b""):
    """Three strings, one function, one location of that many lines, and one sample."""
    return (
        field(1, field(1, 1))
        + b"".join(field(6, text) for text in (b"", b"samples", b"f"))
        + field(5, field(1, 1) + field(2, 2))
        + field(4, field(1, 1) + field(4, field(1, 1)) * lines)
        + field(2, field(1, b"\1" * depth) + field(2, count) + sample)
        + more
    )


def add_sections(lab, sections, name="libcalls.so"):
    for section, content in sections.items():
        (lab.folder / "section").write_bytes(content)
        subprocess.run(["objcopy", f"--add-section={section}=section", name], cwd=lab.folder, check=True)


SECTION = struct.Struct("<2I4Q2I2Q")


def extend_sections(path, added=(), count=None):
    """Gives an ELF file further sections, as pairs of a type and a size, or that many in all. They are holes."""
    data = bytearray(path.read_bytes())
    (offset,), (had,) = struct.unpack_from("<Q", data, 0x28), struct.unpack_from("<H", data, 0x3C)
    table = data[offset : offset + had * SECTION.size]
    table += b"".join(SECTION.pack(0, kind, 0, 0, 0, size, 0, 0, 1, 0) for kind, size in added)
    count = count or had + len(added)
    data += bytes(-len(data) % 8)
    struct.pack_into("<Q", data, 0x28, len(data))
    # A large count goes into the first section's header.
    struct.pack_into("<H", data, 0x3C, count if count < 0xFF00 else 0)
    struct.pack_into("<Q", table, 32, 0 if count < 0xFF00 else count)
    path.write_bytes(data + table)
    os.truncate(path, max([len(data) + count * SECTION.size, *(size for _, size in added)]))
