"""Under a low limit on open files we read as much as under a high one, or say that we could not."""

import base64
import gzip
import json
import re
import shutil
from pathlib import Path

import pytest
from harness import name_of
from native_lab import count, library, markers

WORKERS = """
    def worker(): os.write(done, b"."), block()
    wait, done = os.pipe()
    for _ in range(100):
        if os.fork() == 0: worker()
        os.read(wait, 1)
    ready(), block()
"""


def limit(files):
    return ["prlimit", f"--nofile={files}"]


@pytest.mark.parametrize("flags", [[], ["--blocking"], ["--native"]], ids=str)
def test_more_processes_than_descriptors(lab, flags):
    target = lab.start(WORKERS)
    _, summary = lab.run("-sp", target.pid, "-r", 10, "-d", 1, "-t", "-o", "out.folded", *flags, under=limit(32))
    stacks = lab.recorded()
    assert len({stack[0] for stack in stacks}) == 101
    assert "open files" not in summary
    assert not markers(stacks)
    assert stacks.holding("_start") == (stacks.total() if "--native" in flags else 0)


def test_the_other_commands_see_them_all(lab):
    target = lab.start(WORKERS)
    processes = json.loads(lab.run("dump", "--json", "-sp", target.pid, under=limit(16))[0])["processes"]
    assert len(processes) == 101
    assert not any(process.get("warnings") for process in processes)
    top = ["top", "-sp", target.pid, "-r", 10, "-d", 1, "--mode", "cpu", "-o", "out.html"]
    assert "of 101 processes" in lab.run(*top, under=limit(32))[1]
    assert (lab.folder / "out.html").stat().st_size > 0


def test_more_libraries_than_descriptors(lab):
    source = "__attribute__((noinline)) static void c_inner(void (*f)(void)) { f(); }\n"
    first = library(lab, source + "void c_outer(void (*f)(void)) { c_inner(f); }", "-g")
    for index in range(40):
        shutil.copy(first, lab.folder / f"lib{index}.so")
    target = lab.start("""
        import ctypes
        callback = ctypes.CFUNCTYPE(None)(block)
        for index in range(40): spawn("caller", ctypes.CDLL(f"./lib{index}.so").c_outer, callback)
        report_when_settled()
    """)

    def through_libraries(**options):
        stacks = lab.record("-np", target.pid, "-r", 10, "-d", 0.5, **options)
        assert count(stacks, "start_thread c_outer c_inner block") * 41 == stacks.total() * 40 > 0
        return {stack for stack in stacks if "c_outer" in map(name_of, stack)}

    seen = through_libraries(under=limit(24))
    assert seen == through_libraries()
    assert all(any(frame.endswith("libcalls.so.c:1)") for frame in stack) for stack in seen)


def test_more_perf_maps_than_descriptors(lab):
    library(lab)
    target = lab.start("""
        import ctypes, jits
        children = []
        for _ in range(30):
            if (child := os.fork()) == 0:
                compiled = jits.emit(jits.WITH_FRAME_POINTER)
                jits.to_perf_map("query")
                compiled(ctypes.CDLL("./libcalls.so").c_block)
            children.append(child)
            while Path(f"/proc/{child}/stat").read_text().split()[2] != "S": time.sleep(0.005)
        ready(children=children), block()
    """)
    try:
        stacks = lab.record("-snp", target.pid, "-t", "-r", 10, "-d", 1, under=limit(20))
    finally:
        for child in target.truth["children"]:
            Path(f"/tmp/perf-{child}.map").unlink(missing_ok=True)
    assert len({stack[0] for stack in stacks if "query" in map(name_of, stack)}) == 30
    assert "open files" not in stacks.summary


def test_too_few_descriptors_are_said(lab):
    """With one to spare, /proc can be read, and a library cannot: that takes three."""
    target = lab.start("ready(); block()")
    _, summary = lab.run("-np", target.pid, "-d", 0.2, "-o", "out.folded", under=limit(4))
    assert "our limit of 4 open files. Raise it with `ulimit -n`" in summary
    assert lab.recorded().holding("block")


def test_having_no_descriptor_is_not_taken_for_the_end_of_the_target(lab):
    target = lab.start("ready(); block()")
    refusing = ["strace", "-f", "-o", "/dev/null", "-e", "inject=openat:error=EMFILE", "-P"]
    for name in ("status", "maps"):
        for command in (["dump"], ["dump", "-s"], ["-o", "-"], ["-o", "-", "-s", "-d", 0.2], ["top"]):
            under = [*refusing, f"/proc/{target.pid}/{name}"]
            err = lab.run(*command, "-p", target.pid, under=under, exits=2)[1]
            assert f"cannot read process {target.pid}: we ran into our limit of" in err


def test_a_child_that_we_lack_a_descriptor_for_is_counted(lab):
    target = lab.start("ready(child=os.fork() or block()); block()")
    paths = [word for name in ("statm", "status") for word in ("-P", f"/proc/{target.truth['child']}/{name}")]
    under = ["strace", "-f", "-o", "/dev/null", "-e", "inject=openat:error=EMFILE", *paths]
    stacks = lab.record("-sp", target.pid, "-r", 50, "-d", 0.3, under=under)
    assert stacks.holding("block")
    assert "Processes left out, because they could not be read: 1\n" in stacks.summary
    assert "open files" in stacks.summary


def test_source_of_processes_in_many_working_folders(lab):
    target = lab.start("""
        for number in range(20):
            os.mkdir(str(number))
            if os.fork() == 0: os.chdir(str(number)), block()
        ready(), block()  # The source line.
    """)
    lab.run("-sp", target.pid, "-r", 10, "-d", 1, "-o", "out.html", under=limit(24))
    data = re.search(r'<script id="profile"[^>]*>([^<]*)<', (lab.folder / "out.html").read_text())[1]
    assert b"The source line" in gzip.decompress(base64.b64decode(data))
