"""The limits of docs/reference/limits.md that take seconds or gigabytes to reach. Only `.ci/full limits` runs them."""

import lzma
import os
import re
import struct
import subprocess
from pathlib import Path

import pytest
import test_cores as cores
from capped import (
    GI,
    KI,
    MI,
    add_sections,
    assert_limit_of_report,
    dump,
    field,
    native_names,
    packed,
    pprof,
    run,
    varint,
)
from harness import BUILD, SERVERS, functions_of, named, on
from native_lab import CALLS, frames_of, library, names
from test_hosts import MAIN
from test_jit import THROUGH_JIT, without_leftovers  # noqa: F401
from test_limits import report_with_source
from test_native import THROUGH_C

CUT = "<cut: over a limit>"
ROOMY = {"memory": 4 * GI, "seconds": 60}

at_and_past = pytest.mark.parametrize("excess", [0, 1], ids=["at", "past"])


def warnings_of(process):
    return " ".join(process["warnings"])


@at_and_past
def test_frames_of_a_thread(lab, excess):
    # A thread that has just run is walked from both ends, each time up to the limit. Entries from C count too.
    depth = 2 * MI + 8 if excess else MI - 8
    target = lab.start(f"""
        def descend(levels): descend(levels - 1) if levels else (ready(), block())
        sys.setrecursionlimit(4 << 20)
        descend({depth})
    """)
    seen = functions_of(dump(lab, target, **ROOMY)["threads"][0])
    assert (seen[0], seen.count("descend") == depth + 1) == ((CUT, False) if excess else ("<module>", True))
    assert seen.count("descend") > MI - 8


@on("3.12")
@at_and_past
def test_bytecode(lab, excess):
    target = lab.start(f"""
        import opcode
        def large(): block()
        code = large.__code__.co_code
        padding = bytes([opcode.opmap["NOP"], 0]) * ({16 * MI + excess} - len(code) // 2)
        large.__code__ = large.__code__.replace(co_code=code + padding)
        spawn("worker", large)
        report_when_settled()
    """)
    assert functions_of(named(dump(lab, target)["threads"], "worker"))[-2:] == [CUT if excess else "large", "block"]


@on("3.9")
@at_and_past
def test_threads(lab, excess):
    target = lab.start(f"""
        import ctypes
        api = ctypes.pythonapi
        api.PyInterpreterState_Main.restype = ctypes.c_void_p
        for _ in range({128 * KI - 1 + excess}):
            api.PyThreadState_New(ctypes.c_void_p(api.PyInterpreterState_Main()))
        ready(), block()
    """)
    assert ("threads may be missing" in warnings_of(dump(lab, target, **ROOMY))) == bool(excess)


@on("3.9")
@at_and_past
def test_interpreters(lab, excess):
    target = lab.start(f"""
        import _xxsubinterpreters, ctypes
        for _ in range({16 * KI - 2 + excess}):
            ctypes.pythonapi.PyInterpreterState_New()
        newest = _xxsubinterpreters.create()
        ready(), block()
    """)
    process = dump(lab, target, **ROOMY)
    assert any(thread["interpreter"] == 0 for thread in process["threads"]) == (not excess)
    assert ("interpreters" in warnings_of(process)) == bool(excess)


@at_and_past
def test_entries_of_a_dict(lab, excess):
    target = lab.start(f"""
        spawn("worker", block)
        threading._active.update(dict.fromkeys(range({4 * MI - 2 + excess})))
        ready(), block()
    """)
    assert dump(lab, target)["threads"][1]["name"] == (None if excess else "worker")


@at_and_past
def test_size_of_all_locals(lab, excess):
    """A frame of 1,023 variables takes 40 KiB. These frames pass for the standard library's, and are folded."""
    target = lab.start(f"""
        names = "=".join(f"v{{n}}" for n in range(1022))
        source = f"def descend(levels):\\n {{names}}=0\\n descend(levels - 1) if levels else report_when_settled()"
        exec(compile(source, os.__file__, "exec"))
        sys.setrecursionlimit(1 << 20)
        descend({512 * KI // 40 + (100 if excess else -100)})
    """)
    assert ("some frames lack their locals" in lab.run("dump", "--locals", "--pid", target.pid)[0]) == bool(excess)


@at_and_past
def test_variables_of_a_frame(lab, excess):
    target = lab.start(f"""
        exec("def wide():\\n " + "=".join(f"v{{n}}" for n in range({64 * KI + excess})) + "=0\\n block()")
        spawn("worker", wide)
        report_and_block()
    """)
    assert len(frames_of(dump(lab, target, "--locals"))[-2]["locals"]) == 64 * KI


def serving(lab, body, **options):
    return lab.start(
        f"""
        import asyncio, gc
        gc.disable()
        async def main():
            {body}
            await asyncio.sleep(0)
            spawn("reporter", report_when_settled)
            await asyncio.sleep(1e6)
        asyncio.run(main())
        """,
        **options,
    )


@at_and_past
def test_coroutines_of_a_task(lab, excess):
    # The future's iterator is the last link.
    depth = 64 * KI - 1 + excess
    target = serving(
        lab,
        f"""
            async def link(levels): await (link(levels - 1) if levels > 1 else asyncio.Future())
            sys.setrecursionlimit(1 << 20)
            task = asyncio.create_task(link({depth}), name="deep")""",
    )
    task = named(dump(lab, target)["tasks"], "deep")
    assert (len(task["frames"]), "error" in task) == (depth, bool(excess))


@on("debian")
@at_and_past
def test_tasks(lab, excess):
    """Real tasks would take the target 5 GB. Those that have been collected take a place in the same set."""
    target = serving(
        lab,
        f"""
            import weakref
            kept = []
            class Gone: pass
            asyncio.tasks._all_tasks.data.update(
                dead for _ in range({4 * MI - 1 + excess}) for gone in [Gone()] for dead in [weakref.ref(gone)]
                if hash(dead) and not kept.append(gone))
            kept.clear()""",
    )
    process = dump(lab, target, **ROOMY)
    assert ("tasks may be missing" in warnings_of(process)) == bool(excess)
    assert excess or len(process["tasks"]) == 1


@on("3.12")
@pytest.mark.parametrize("leaves", [4194, 4200])
def test_awaiters(lab, leaves):
    target = serving(
        lab,
        f"""
            gathered = asyncio.gather(*(asyncio.sleep(1e6) for _ in range({leaves})))
            async def wait(): await gathered
            tasks = [asyncio.create_task(wait()) for _ in range(1000)]""",
    )
    process = dump(lab, target, **ROOMY)
    is_whole = sum(len(task["awaited_by"]) for task in process["tasks"]) == 1000 * leaves
    assert (is_whole, not process["warnings"]) == (1000 * leaves <= 4 * MI,) * 2


@on("3.12")
@pytest.mark.parametrize("tasks", [31, 1000])
def test_callbacks_of_all_futures(lab, tasks):
    target = serving(
        lab,
        f"""
            tasks = [asyncio.tasks._PyTask(asyncio.sleep(1e6)) for _ in range({tasks})]
            shared = [(None, None)] * {MI}
            for task in tasks: task._callbacks = shared""",
    )
    process = dump(lab, target)
    assert len(process["tasks"]) == tasks + 1
    assert ("awaiters are left out" in warnings_of(process)) == (tasks > 32)


@on(SERVERS)
@at_and_past
def test_objects_that_are_searched_for_greenlets(lab, excess):
    target = lab.start(f"""
        import gc, greenlet, types
        gc.disable()
        gc.collect()
        cells = list(map(types.CellType, [None] * {64 * MI + (1000 if excess else -1000)}))
        suspended = greenlet.greenlet(lambda: greenlet.getcurrent().parent.switch())
        suspended.switch()
        ready(), block()
    """)
    process = dump(lab, target, **ROOMY)
    assert (len(process["tasks"]), "greenlets may be missing" in warnings_of(process)) == (1 - excess, bool(excess))


@on("3.9")
@pytest.mark.parametrize("length", [64 * MI, 64 * MI + 2])
def test_a_line_table(lab, length):
    target = lab.start(f"""
        def large(): block()
        large.__code__ = large.__code__.replace(co_lnotab=bytes({length}))
        spawn("worker", large)
        report_when_settled()
    """)
    outer = "large" if length == 64 * MI else "<cut: over a limit>"
    assert functions_of(named(dump(lab, target)["threads"], "worker"))[-2:] == [outer, "block"]


def claiming(lab, paths):
    """A target that has one frame at each of these pairs of a path and a line."""
    (lab.folder / "paths").write_text(repr(paths))
    return lab.start("""
        paths = eval(Path("paths").read_text())
        def call(index):
            if index == len(paths): block()
            eval(compile("call(index + 1)", paths[index][0], "eval").replace(co_firstlineno=paths[index][1]))
        sys.setrecursionlimit(100_000)
        threading.stack_size(64 << 20)
        spawn("worker", call, 0)
        report_when_settled()
    """)


def test_source_in_a_dump(lab):
    (lab.folder / "wide.py").write_text("a" * 160 + "\n" + "b" * 161)
    (lab.folder / "large.py").write_text("inside\n".ljust(4 * MI))
    (lab.folder / "larger.py").write_text("outside\n".ljust(4 * MI + 1))
    target = claiming(lab, [("wide.py", 1), ("wide.py", 2), ("large.py", 1), ("larger.py", 1)])
    lines = set(run(lab, "dump", "--full", "--pid", target.pid)[0].split())
    assert {"a" * 160, "b" * 160 + "…", "inside"} <= lines and "outside" not in lines


@pytest.mark.parametrize(("most", "text"), [(2000, "\n" * 5 + "SEEN\n"), (512, ("x" * 226 + "\n") * 9 + "SEEN\n")])
def test_the_files_and_the_text_of_a_report(lab, most, text):
    assert most == 2000 or most * len(text) == MI
    for count in (most, most + 1):
        data, err = report_with_source(lab, {f"{number}.py": text for number in range(count)})
        assert (data.count("SEEN"), "lacks the source text" in err) == (most, count > most)


def test_frames_of_a_flame_graph(lab):
    for narrow in ("", "f25000 1\n"):
        (lab.folder / "in.folded").write_text("".join(f"f{number} 2\n" for number in range(25_000)) + narrow)
        graph = run(lab, "report", "in.folded", "-f", "svg", "-o", "-")[0]
        assert len(set(re.findall(r"\bf\d+\b", graph))) == 25_000


def test_source_files_of_a_dump(lab):
    # The program's own files sort before these, and count too.
    paths = [(f"{number}.py", 1) for number in range(2001)]
    for path, _ in paths:
        (lab.folder / path).write_text("SEEN")
    text = run(lab, "dump", "--full", "--pid", claiming(lab, paths).pid)[0]
    assert text.count("SEEN") == 2000 - 2 and "lacks the source text" in text


def test_descendants(lab):
    """Python is the child of the last of that many."""
    program = lab.compile(
        r"""
        #include <stdlib.h>
        #include <unistd.h>
        int main(int count, char** words) {
          for (int left = atoi(words[1]); left > 0; --left) {
            if (fork() != 0) continue;
            if (left == 1 && fork() == 0) execv(words[2], words + 2);
            break;
          }
          pause();
        }
        """,
        "parent",
    )
    for children, exits in (4094, 0), (4096, 5):
        target = lab.start("ready(); block()", [program, children, lab.python])
        out, err = run(lab, "dump", "--subprocesses", "--pid", target.pid, exits=exits)
        assert ("app.py" in out, "4,096 descendants" in err) == (not exits, bool(exits))


RECURSIVE = """
    __attribute__((noinline)) void c_descend(long levels, long size, void (*callback)(void)) {
      volatile char* room = __builtin_alloca(size);
      room[0] = 0;
      levels > 1 ? c_descend(levels - 1, size, callback) : callback();
      room[0] = 1;
    }
"""


@at_and_past
@pytest.mark.parametrize(("levels", "size", "margin"), [(256 * KI, 1, 100), (512, 64 * KI, 8)], ids=["frames", "bytes"])
def test_a_native_stack(lab, levels, size, margin, excess):
    library(lab, RECURSIVE)
    levels += margin if excess else -margin
    target = lab.start(f"""
        import ctypes
        threading.stack_size(64 << 20)
        spawn("worker", ctypes.CDLL("./libcalls.so").c_descend, {levels}, {size}, ctypes.CFUNCTYPE(None)(block))
        report_and_block()
    """)
    seen = native_names(lab, target)
    assert any(name.startswith("<native stack") for name in seen) == bool(excess)
    assert (seen.count("c_descend") == levels) == (not excess)
    assert "Thread._bootstrap" in seen


def through_jit(lab, announce):
    return lab.start(THROUGH_JIT.format(code="WITH_FRAME_POINTER", announce=announce))


@at_and_past
def test_functions_of_a_perf_map(lab, excess):
    target = through_jit(lab, "jits.to_perf_map('last')")
    path = Path(f"/tmp/perf-{target.pid}.map")
    path.write_text("".join(f"{start:x} 1 f\n" for start in range(MI - 1 + excess)) + path.read_text())
    assert ("unnamed" if excess else "last") in native_names(lab, target)


@at_and_past
def test_the_size_of_a_perf_map(lab, excess):
    target = through_jit(lab, "jits.to_perf_map('last')")
    path = Path(f"/tmp/perf-{target.pid}.map")
    line = b"\n" + path.read_bytes()
    with path.open("wb") as file:
        for offset in range(0, 4 * GI, MI):
            os.pwrite(file.fileno(), b"\n", offset)
        os.pwrite(file.fileno(), line, 4 * GI - len(line) + excess)
    assert ("unnamed" if excess else "last") in native_names(lab, target, seconds=60)


@at_and_past
@pytest.mark.parametrize("what", ["count", "size"])
def test_images_for_gdb(lab, what, excess):
    library(lab, CALLS + "long __jit_debug_descriptor[3];")
    if what == "size":
        announce = f"jits.to_gdb('last', image := ctypes.create_string_buffer({64 * MI + excess}))"
    else:
        announce = f"""jits.to_gdb('last')
    descriptor = (ctypes.c_uint64 * 3).in_dll(ctypes.CDLL("./libcalls.so"), "__jit_debug_descriptor")
    entries = [(ctypes.c_uint64 * 4)() for _ in range({64 * KI - 1 + excess})]
    for entry in entries:
        entry[:] = descriptor[2], 0, ctypes.addressof(entry), 8
        descriptor[2] = ctypes.addressof(entry)"""
    assert ("unnamed" if excess else "last") in names(frames_of(dump(lab, through_jit(lab, announce), "--native")))


@pytest.mark.parametrize(("size", "name"), [(64 * MI, "last"), (65 * MI + 1, "unnamed")])
def test_a_line_of_a_perf_map(lab, size, name):
    target = through_jit(lab, "jits.to_perf_map('last')")
    path = Path(f"/tmp/perf-{target.pid}.map")
    line = path.read_bytes()
    with path.open("wb") as file:
        file.seek(size)
        file.write(b"\n" + line)
    assert name in native_names(lab, target)


@at_and_past
def test_a_scan(lab, excess):
    """The function begins with a jump and has no table, so that nothing tells the size of its frame."""
    size = 256 * KI + (8 if excess else -8)
    code = f"bytes.fromhex('eb00 4881ec{size.to_bytes(4, 'little').hex()} ffd7')"
    target = lab.start(THROUGH_JIT.replace("jits.{code}", "{code}").format(code=code, announce=""))
    assert any(name.startswith("<native stack breaks") for name in native_names(lab, target)) == bool(excess)


@pytest.mark.parametrize(("size", "is_read"), [(MI, True), (257 * MI, False)])
def test_mini_debug_info(lab, size, is_read):
    image = library(lab).read_bytes()
    subprocess.run(["strip", "libcalls.so"], cwd=lab.folder, check=True)
    add_sections(lab, {".gnu_debugdata": lzma.compress(image.ljust(size, b"\0"), preset=0)})
    assert ("c_inner" in native_names(lab, lab.start(THROUGH_C))) == is_read


@at_and_past
def test_the_unwind_information_of_a_function(lab, excess):
    """DW_CFA_nop pads it. Without a table, JIT code is `unnamed`."""
    announce = f"jits.ROWS += '00' * {MI + (64 if excess else -64)}; jits.to_libgcc('libgcc_s.so.1')"
    target = lab.start(THROUGH_JIT.format(code="WITHOUT", announce=announce))
    assert ("unnamed" in native_names(lab, target)) == bool(excess)


@on("debian")
@at_and_past
def test_data_that_is_searched_for_python(lab, excess):
    """The runtime lies in the first 4 MiB of the interpreter's own data, which follows the padding."""
    (archive,) = Path("/usr/lib").glob("python3.*/config-*/libpython3.*-pic.a")
    source = f"{MAIN}\nchar padding[{(16 if excess else 12) * MI}] = {{1}};"
    host = lab.compile(source, "service", archive, "-s", "-fno-lto", "-lm", "-lz", "-lexpat")
    with host.open("r+b") as file:
        file.seek(0x28)  # Where its sections are.
        file.write(bytes(8))
    target = lab.start("ready(); block()", [host], PYTHONHOME="/usr")
    assert ("in block" in run(lab, "dump", "--pid", target.pid, exits=5 * excess)[0]) == (not excess)


SEGMENT = struct.Struct("<2I6Q")


def core_with(lab, segments=None, notes=b"", notes_in_all=None):
    """A real core, with unused segments up to that count and with further notes, or zeros up to that size of them."""
    core = cores.abort(lab, lab.start("ready(); block()", **cores.SMALL))
    data = bytearray(core.read_bytes())
    (count,) = struct.unpack_from("<H", data, 0x38)
    table = data[64 : 64 + count * SEGMENT.size]
    size = notes_in_all - SEGMENT.unpack_from(table)[5] if notes_in_all else len(notes)
    count = segments or count + 1
    data += bytes(-len(data) % 8)
    section, start = len(data), len(data) + 64
    end = start + count * SEGMENT.size
    # The count goes into the only section's header.
    struct.pack_into("<2Q", data, 0x20, start, section)
    struct.pack_into("<3H", data, 0x38, 0xFFFF, 64, 1)
    with core.open("wb") as file:
        file.write(data + struct.pack("<44xI16x", count) + table + SEGMENT.pack(4, 0, end, 0, 0, size, 0, 4))
        file.seek(end)
        file.write(notes)
        file.truncate(end + size)
    return core


def test_segments_of_a_core(lab):
    assert dump(lab, core_with(lab, segments=2 * MI))["warnings"] == []
    assert "more than 2,097,152 segments" in run(lab, "dump", "-c", core_with(lab, segments=2 * MI + 1), exits=2)[1]


def test_notes_of_a_core(lab):
    assert dump(lab, core_with(lab, notes_in_all=GI), **ROOMY)["threads"][0]["name"] == "MainThread"
    assert "more than 1 GiB of notes" in run(lab, "dump", "-c", core_with(lab, notes_in_all=GI + 1), exits=2)[1]


@at_and_past
def test_threads_of_a_core(lab, excess):
    note = struct.Struct("<3I8s32xI476x")
    notes = b"".join(note.pack(5, 512, 1, b"CORE", 5_000_000 + number) for number in range(256 * KI - 1 + excess))
    process = dump(lab, core_with(lab, notes=notes))
    assert (process["threads"][0]["name"], bool(process["warnings"])) == ("MainThread", bool(excess))


def test_a_collapsed_line(lab):
    # Its length is checked after each read of 64 KiB.
    write = lambda blocks: packed(b"f" * (blocks * 64 * KI - 2) + b" 1\n")  # noqa: E731
    assert_limit_of_report(lab, write, 2 * KI, "bytes in the line", **ROOMY)


@pytest.mark.parametrize("write", [lambda depth: b"f;" * depth + b" 1\n", lambda depth: pprof(depth=depth)])
def test_frames_in_a_saved_stack(lab, write):
    assert_limit_of_report(lab, write, 2 * MI, "frames in a stack")


def test_unpacked_bytes(lab):
    comment = packed(b"#" * (MI - 1) + b"\n")
    write = lambda size: comment * (KI - 1) + packed(b"f 1\n".ljust(size - GI + MI))  # noqa: E731
    assert_limit_of_report(lab, write, GI, "more than 1 GiB", seconds=60)


def test_bytes_of_names(lab):
    # The function's name is one byte, and each comment keeps a copy of a string.
    write = lambda size: pprof(  # noqa: E731
        field(6, bytes(MI)) + field(6, bytes(size - 511 * MI - 1)) + field(13, b"\3" * 511 + b"\4")
    )
    assert_limit_of_report(lab, write, 512 * MI, "bytes of names")


def test_distinct_stacks(lab):
    def write(count):
        # The empty stack is one of them.
        depths = [2 * MI] * 15 + [count - 1 - 30 * MI]
        return b"".join(b"root%d" % index + b";f" * (depth - 1) + b" 1\n" for index, depth in enumerate(depths))

    assert_limit_of_report(lab, write, 32 * MI, "distinct stacks", **ROOMY)


def numbered(tag, count):
    """Messages that have only an id, from 2 on."""
    start = varint(tag << 3 | 2) + b"\5\x08"
    return b"".join(
        start + bytes([n & 127 | 128, n >> 7 & 127 | 128, n >> 14 & 127 | 128, n >> 21]) for n in range(2, count + 2)
    )


# A timeline is read only from a file that says it is ours, and that has a rate and nanoseconds.
OURS = b"".join(field(6, text) for text in (b"#pystack-sample=1", b"#rate=1", b"nanoseconds"))
OURS += field(13, 3) + field(13, 4) + field(1, field(1, 1) + field(2, 5))


def with_timeline(slots=1, spans=1):
    # The sample lies in the first slot, once for each span.
    sample = field(2, spans * 10**9) + field(100, b"\0\1\1" * spans)
    return pprof(OURS + field(100, b"\0\1\1" * slots), sample=sample, count=spans)


ITEMS = {
    "strings": lambda count: pprof(field(6, b"") * (count - 3)),
    "mappings": lambda count: pprof(numbered(3, count)),
    "functions": lambda count: pprof(numbered(5, count - 1)),
    "frames": lambda count: pprof(field(4, field(1, 2)) * (count - 1)),
    "slots of time": with_timeline,
    "lines of source": lambda count: pprof(field(101, field(2, 1) + field(3, b"") * count)),
}


@pytest.mark.parametrize("what", ITEMS)
def test_items_of_a_profile(lab, what):
    assert_limit_of_report(lab, ITEMS[what], 8 * MI, f"more than 8,388,608 {what}", **ROOMY)


def test_frames_in_all_stacks(lab):
    # A location holds 256 frames, and a sample 2 Mi.
    def write(locations):
        sample = lambda depth: field(2, field(1, b"\1" * depth) + field(2, 1))  # noqa: E731
        return pprof(sample(8 * KI) * 511 + sample(locations - 511 * 8 * KI - 1), lines=256)

    assert_limit_of_report(lab, write, 4 * MI, "frames in all the stacks", **ROOMY)


def test_spans_of_a_profile(lab):
    assert_limit_of_report(lab, lambda count: with_timeline(spans=count), 32 * MI, "spans of time", **ROOMY)


def test_the_images_of_windows_and_macos(lab):
    tests = lab.spawn("prlimit", f"--as={GI}", "--cpu=60", "--core=0", BUILD / "unit_tests", "[limits]")
    out, _ = tests.communicate()
    assert tests.returncode == 0 and "All tests passed" in out, out
