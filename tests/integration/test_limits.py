"""The limits of docs/reference/limits.md, at their values and just past them. The slow ones are in large_limits.py."""

import base64
import gzip
import os
import re
import struct

import pytest
from capped import (
    GI,
    KI,
    MI,
    add_sections,
    assert_limit_of_report,
    dump,
    extend_sections,
    field,
    native_names,
    pprof,
    run,
)
from harness import named, on
from native_lab import CALLS, frames_of, library
from test_native import THROUGH_C


def test_names_and_paths(lab):
    target = lab.start("""
        for length in (16384, 16385):
            code = compile("block()", "p" * length, "exec").replace(co_qualname="é" * length)
            spawn(str(length), exec, code, globals())
        report_and_block()
    """)
    process = dump(lab, target)
    for thread, mark in ("16384", ""), ("16385", "…"):
        frame = frames_of(process, thread)[-2]
        assert (frame["function"], frame["file"]) == ("é" * 16384 + mark, "p" * 16384 + mark)


def test_a_long_name_in_a_deep_stack_does_not_multiply(lab):
    target = lab.start("""
        def descend(levels): descend(levels - 1) if levels else block()
        descend.__code__ = descend.__code__.replace(co_qualname="n" * 16384)
        sys.setrecursionlimit(200_000)
        spawn("deep", descend, 100_000)
        report_and_block.__globals__["stack_of"] = lambda frame: None
        report_and_block()
    """)
    text = run(lab, "dump", "--pid", target.pid)[0]
    assert f"in {'n' * 16384}\n" in text and f"in {'n' * 256}…\n" in text


def test_the_command_line(lab):
    script = lab.script("ready(); block()").name
    (lab.folder / "python").symlink_to(lab.python)
    for length, mark in (200, ""), (201, "…"):
        command = f"./python {script} ".ljust(length, "x")
        target = lab.spawn(*command.split())
        assert target.stdout.readline()
        assert dump(lab, target)["command"] == command[:200] + mark


def test_locals(lab):
    target = lab.start("""
        def show(text, more_text, items, more_items, number, larger, nested, deeper): block()
        values = "x" * 200, "x" * 201, [0] * 10, [0] * 11, (1 << 1200) - 1, 1 << 1200, [[[0]]], [[[[0]]]]
        spawn("worker", show, *values)
        report_and_block()
    """)
    assert frames_of(dump(lab, target, "--locals"))[-2]["locals"] == {
        "text": repr("x" * 200),
        "more_text": repr("x" * 200) + "… (201 characters)",
        "items": repr([0] * 10),
        "more_items": repr([0] * 10)[:-1] + ", … 1 more]",
        "number": repr((1 << 1200) - 1),
        "larger": "<int of 1,201 bits>",
        "nested": "[[[0]]]",
        "deeper": "[[[[...]]]]",
    }


def test_the_bases_and_the_slots_of_a_class(lab):
    target = lab.start("""
        def instance(bases=1, slots=1):
            kind = type("Kind", (), {"__slots__": [f"s{number:04}" for number in range(slots - 1)] + ["z"]})
            for _ in range(bases - 1):
                kind = type("Kind", (kind,), {"__slots__": ()})
            made = kind()
            made.z = 7
            return made
        def show(bases, more_bases, slots, more_slots): block()
        spawn("worker", show, instance(bases=64), instance(bases=65), instance(slots=1024), instance(slots=1025))
        report_and_block()
    """)
    shown = frames_of(dump(lab, target, "--locals"))[-2]["locals"]
    assert [name for name, text in shown.items() if text == "Kind(z=7)"] == ["bases", "slots"]


@pytest.mark.parametrize("blocks", [4 * KI, 4 * KI + 1])
def test_the_with_blocks_of_a_thread(lab, blocks):
    target = lab.start(f"""
        locks = [threading.Lock() for _ in range({blocks})]
        def hold(index):
            with locks[index]:
                hold(index + 1) if index + 1 < len(locks) else (spawn("waiter", locks[-1].acquire), block())
        sys.setrecursionlimit(10_000)
        tid = spawn("holder", hold, 0).native_id
        while threading.active_count() < 3: time.sleep(0.01)
        report_when_settled(tid=tid)
    """)
    holder = named(dump(lab, target)["threads"], "waiter")["waits_for"]["held_by"]
    assert holder == (target.truth["tid"] if blocks == 4 * KI else None)


@on("3.12")
def test_futures_between_a_task_and_its_awaiter(lab):
    target = lab.start("""
        import asyncio
        async def wait(future): await future
        async def main():
            tasks = []
            for depth in (101, 102):
                future = asyncio.create_task(asyncio.sleep(1e6), name=f"inner {depth}")
                for _ in range(depth):
                    future = asyncio.gather(future)
                tasks.append(asyncio.create_task(wait(future), name=f"outer {depth}"))
            await asyncio.sleep(0)
            spawn("reporter", report_when_settled)
            await asyncio.sleep(1e6)
        asyncio.run(main())
    """)
    tasks = dump(lab, target)["tasks"]
    assert named(tasks, "inner 101")["awaited_by"] == [named(tasks, "outer 101")["id"]]
    assert named(tasks, "inner 102")["awaited_by"] == []


def report_with_source(lab, files):
    """Gives the data of the report on one sample in each file, and the warnings."""
    for name, text in files.items():
        (lab.folder / name).write_text(text)
    (lab.folder / "in.folded").write_text("".join(f"f ({name}:6) 1\n" for name in files))
    err = run(lab, "report", "in.folded", "--source", ".", "-o", "out.html")[1]
    data = re.search(r'<script id="profile"[^>]*>([^<]*)<', (lab.folder / "out.html").read_text())[1]
    return gzip.decompress(base64.b64decode(data)).decode(errors="replace"), err


def test_the_size_of_a_source_file_in_a_report(lab):
    start = "\n" * 5 + "a" * 240 + "\n" + "b" * 241 + "\n"
    data, _ = report_with_source(lab, {"at.py": start.ljust(4 * MI), "past.py": ("UNSEEN\n" * 6).ljust(4 * MI + 1)})
    assert "a" * 240 in data and "a…" not in data and "b" * 240 + "…" in data and "UNSEEN" not in data


def test_samples_in_a_file(lab):
    assert_limit_of_report(lab, lambda count: b"f 1\ng %d\n" % (count - 1), 2**53, "more than 9,007,199,254,740,992")


def test_calls_in_a_location(lab):
    assert_limit_of_report(lab, lambda count: pprof(lines=count), 256, "more than 256 lines in a location")


def test_a_lack_of_memory_is_named(lab):
    (lab.folder / "input").write_bytes(pprof(field(6, b"") * (8 * MI - 3)))
    assert "out of memory" in run(lab, "report", "input", memory=128 * MI, exits=125)[1]


def test_options(lab):
    for flag, at, past in ("--duration", "87660h", "87661h"), ("--label", "k=" + "v" * 1022, "k=" + "v" * 1023):
        assert "no process" in run(lab, "--pid", 4194303, flag, at, exits=3)[1]
        assert flag in run(lab, "--pid", 4194303, flag, past, exits=2)[1]


@pytest.mark.parametrize(("length", "mark"), [(KI, ""), (KI + 1, "…"), (MI, "…")])
def test_a_native_name(lab, length, mark):
    library(lab, CALLS.replace("c_inner", "n" * length))
    assert "n" * KI + mark in native_names(lab, lab.start(THROUGH_C))


@pytest.mark.parametrize(
    ("change", "is_read"),
    [
        ({"added": [(1, GI)]}, True),
        ({"added": [(1, GI + 1)]}, False),
        ({"added": [(1, GI)] * 3 + [(1, GI - MI)]}, True),
        ({"added": [(1, GI)] * 4}, False),
        ({"count": 0xFEFF}, True),
        ({"count": 0xFF00}, False),
        ({"count": 16 * MI}, False),
    ],
)
def test_the_sections_of_a_library(lab, change, is_read):
    extend_sections(library(lab), **change)
    seen = native_names(lab, lab.start(THROUGH_C))
    assert ("c_outer" in seen, "c_inner" in seen) == (True, is_read)


def resident_peak(lab, *arguments, **options):
    """In bytes. libelf goes on when an allocation fails, so a tight cap would hide that it tried one."""
    script = """if True:
        import resource, subprocess, sys
        status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
        print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
        sys.exit(status)
    """
    under = ["prlimit", f"--as={4 * GI}", "--cpu=20", lab.python, "-c", script]
    return int(lab.run(*arguments, under=under, **options)[0]) * KI


@pytest.mark.parametrize("change", [{"count": 4 * MI}, {"added": [(2, 24 * 48 * MI)]}], ids=["sections", "symbols"])
def test_the_sections_of_a_program_that_is_searched_for_python(lab, change):
    program = lab.compile('#include <unistd.h>\nint main() { write(1, "\\n", 1); pause(); }', "program", "-s")
    extend_sections(program, **change)
    target = lab.spawn(program)
    assert target.stdout.readline()
    assert resident_peak(lab, "dump", "--pid", target.pid, exits=5) < 256 * MI


def test_the_notes_of_a_library_without_sections(lab):
    path = library(lab, CALLS, "-Wl,--build-id")
    data = bytearray(path.read_bytes())
    struct.pack_into("<Q", data, 0x28, 0)
    struct.pack_into("<I", data, 0x3C, 0)
    (count,) = struct.unpack_from("<H", data, 0x38)
    note = next(at for at in range(64, 64 + 56 * count, 56) if struct.unpack_from("<I", data, at) == (4,))
    struct.pack_into("<Q", data, note + 32, GI + 4)
    path.write_bytes(data)
    os.truncate(path, 2 * GI)
    assert resident_peak(lab, "dump", "--native", "--pid", lab.start(THROUGH_C).pid) < 256 * MI


def test_address_ranges_that_many_functions_share(lab):
    """The file has 300 kB, and describes 400 million ranges."""
    library(lab)
    unit = struct.pack("<HIBBQQ", 4, 0, 8, 1, 1, 1 << 30) + (b"\2" + bytes(4)) * 40_000 + b"\0"
    sections = {
        ".debug_abbrev": bytes([1, 0x11, 1, 0x11, 1, 0x12, 7, 0, 0, 2, 0x2E, 0, 0x55, 0x17, 0, 0, 0]),
        ".debug_info": struct.pack("<I", len(unit)) + unit,
        ".debug_ranges": struct.pack("<QQ", 1, 2) * 10_000 + bytes(16),
    }
    add_sections(lab, sections)
    assert "c_inner" in native_names(lab, lab.start(THROUGH_C))
