"""A core file gives the stacks that the process had, or says what it lacks."""

import json
import os
import re
import resource
import shutil
import signal
import struct
import subprocess
from pathlib import Path

import pytest
from harness import FUTEX, ON_AARCH64, SAMPLER, assert_same_stacks, needs_root, on, wait_for_state, wait_until
from test_containers import OWN_IDS, only_child, with_our_ids
from test_hosts import MAIN, ONE_THREAD, copy_libpython

# gdb writes out every reserved page, and each of malloc's arenas reserves 64 MB.
SMALL = {"MALLOC_ARENA_MAX": "1"}


def allow_core(pid):
    resource.prlimit(pid, resource.RLIMIT_CORE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))


def left_core(lab, target):
    target.wait(20)
    cores = list(lab.folder.glob("core*"))
    assert cores, "the kernel wrote no core here: kernel.core_pattern must be `core`"
    return cores[0].rename(lab.folder / "crash")


def abort(lab, target):
    wait_for_state(target.pid, "S")
    allow_core(target.pid)
    target.send_signal(signal.SIGABRT)
    return left_core(lab, target)


def gcore(lab, pid):
    wait_for_state(pid, "ST")
    command = ["gdb", "-nx", "-batch", "--readnever", "-iex", "set auto-solib-add off", "-p", pid, "-ex", "gcore snap"]
    subprocess.run(list(map(str, command)), cwd=lab.folder, check=True, capture_output=True)
    return lab.folder / "snap"


def dump(lab, core, *flags):
    (process,) = json.loads(lab.run("dump", "--json", "--core", core, *flags)[0])["processes"]
    return process


def refusal(lab, core, *flags, exits=2):
    return lab.run("dump", "-c", core, *flags, exits=exits)[1]


def assert_is_whole(process, truth):
    assert_same_stacks(process, truth)
    assert process["warnings"] == []


def packed(core, tool):
    """Its name does not tell how."""
    path = core.with_name("packed")
    path.write_bytes(subprocess.check_output([tool, "-1c", core]))
    return path


def cut(core, size):
    path = core.with_name("cut")
    path.write_bytes(core.read_bytes()[:size])
    return path


def is_parked(task):
    """Whether it is in a system call, other than the futex with a time-out in which a thread waits for the GIL."""
    call = (task / "syscall").read_text().split()
    return len(call) > 4 and (call[0] != FUTEX or call[4] == "0x0")


def build_id(program):
    return re.search(r"Build ID: (\w+)", subprocess.check_output(["readelf", "-n", program], text=True))[1]


def start_host(lab):
    library = copy_libpython(lab)
    host = lab.compile(MAIN, "service", library, "-Wl,-rpath,$ORIGIN", "-Wl,--build-id")
    return lab.start(ONE_THREAD, command=[host], PYTHONHOME=str(lab.python.parents[1]), **SMALL), host, library


@on("3.8", "3.10", "3.11", "3.12", "3.14", "3.14t", "3.15", "debian")
def test_a_core_from_the_kernel(lab):
    target = lab.start("shapes.py", **SMALL)
    process = dump(lab, abort(lab, target))
    assert_is_whole(process, target.truth)
    assert (process["pid"], process["command"]) == (target.pid, " ".join(target.args))
    assert process["signal"] == {"number": 6, "name": "SIGABRT", "tid": target.pid}


@on("3.8", "3.12", "debian")
def test_a_core_from_gdb(lab):
    target = lab.start(ONE_THREAD, **SMALL)
    if lab.version == "3.12":
        target.send_signal(signal.SIGSTOP)  # No signal that gdb finds pending is fatal.
    process = dump(lab, gcore(lab, target.pid))
    assert_is_whole(process, target.truth)
    assert (process["pid"], process["command"], process["signal"]) == (target.pid, " ".join(target.args), None)


@on("3.8", "3.11", "3.14", "3.14t")
@pytest.mark.parametrize(("crash", "name"), [("ctypes.string_at(8)", "SIGSEGV"), ("os.abort()", "SIGABRT")])
def test_a_crash_in_a_worker(lab, crash, name):
    target = lab.start(f"""
        import ctypes, socket
        def crash():
            input()
            {crash}
        lock, (near, far) = threading.Lock(), socket.socketpair()
        lock.acquire()
        spawn("locker", lock.acquire)
        spawn("sender", near.sendall, bytes(1 << 22))
        ready(tid=spawn("worker", crash).native_id)
        block()
    """)
    tasks = list(Path(f"/proc/{target.pid}/task").iterdir())
    wait_until(lambda: all(map(is_parked, tasks)))
    allow_core(target.pid)
    target.communicate("\n", timeout=20)
    process = dump(lab, left_core(lab, target))
    assert process["signal"] == {"number": signal.Signals[name], "name": name, "tid": target.truth["tid"]}
    (worker,) = [thread for thread in process["threads"] if thread["state"] == "running"]
    assert (worker["name"], worker["tid"], len(process["threads"])) == ("worker", target.truth["tid"], 4)
    assert ("crash", 6) in [(frame["function"], frame["line"]) for frame in worker["frames"]]


@pytest.mark.parametrize("tool", ["gzip", "zstd"])
def test_a_compressed_core(lab, tool):
    target = lab.start(ONE_THREAD, **SMALL)
    core = packed(abort(lab, target), tool)
    assert_is_whole(dump(lab, core), target.truth)
    assert "truncated" in refusal(lab, cut(core, core.stat().st_size // 20))
    assert "TMPDIR" in lab.run("dump", "-c", core, exits=2, env={"TMPDIR": "nowhere"})[1]
    process = dump(lab, cut(core, -2))
    assert_same_stacks({"threads": process["threads"][1:]}, target.truth)
    assert "truncated" in process["warnings"][0]


@on("3.9", "3.14")
def test_a_truncated_core_invents_nothing(lab):
    target = lab.start(ONE_THREAD, **SMALL)
    core = abort(lab, target)
    whole = {thread["tid"]: thread["frames"] for thread in dump(lab, core)["threads"]}
    size = core.stat().st_size
    statuses = []
    for kept in (100, 5000, *(size * part // 8 for part in range(1, 8)), size - 300_000, size - 50_000):
        sampler = lab.spawn(SAMPLER, "dump", "--json", "--core", cut(core, kept))
        out, err = sampler.communicate(timeout=20)
        statuses.append(sampler.returncode)
        assert "truncated" in (out if sampler.returncode == 0 else err)
        for thread in [thread for process in json.loads(out)["processes"] for thread in process["threads"]]:
            truth = whole[thread["tid"]]
            frames = [frame for frame in thread["frames"] if frame["kind"] == "python"]
            assert frames == truth or ("error" in thread and frames == truth[len(truth) - len(frames) :])
    assert (statuses[0], statuses[-1], set(statuses)) == (2, 0, {0, 2})


@on("3.9", "3.14")
def test_a_core_from_gdb_that_has_lost_its_notes(lab):
    target, _, _ = start_host(lab)
    core = gcore(lab, target.pid)
    (notes,) = struct.unpack_from("Q", core.read_bytes(), 64 + 8)  # The offset in the first program header.
    process = dump(lab, cut(core, notes))
    if lab.version == "3.9":  # Only the notes had the ids.
        target.truth["threads"]["worker"]["tid"] = 0
    assert_same_stacks(process, target.truth)
    (warning,) = process["warnings"]
    assert "truncated" in warning and "threads" in warning


def test_a_core_from_the_kernel_without_its_table_of_files(lab):
    """The kernel omits one that is too large. Here it gets an unknown type."""
    target, _, _ = start_host(lab)
    core = abort(lab, target)
    assert b"ELIFCORE" in core.read_bytes()
    core.write_bytes(core.read_bytes().replace(b"ELIFCORE", b"NONECORE", 1))
    assert_is_whole(dump(lab, core), target.truth)


@on("3.10", "3.14")
def test_a_host_of_libpython_whose_files_move(lab):
    target, host, library = start_host(lab)
    core = abort(lab, target)
    assert_is_whole(dump(lab, core), target.truth)

    root = lab.folder / "root"
    moved = root / lab.folder.relative_to("/")
    moved.mkdir(parents=True)
    for file in (host, library):
        shutil.move(file, moved)
    os.mkfifo(library)
    error = refusal(lab, core)
    assert all(text in error for text in (str(library), "not a regular file", "--sysroot"))
    assert_is_whole(dump(lab, core, "--sysroot", root), target.truth)

    other = lab.compile("int main(void) { return 0; }", "other", "-Wl,--build-id")
    error = refusal(lab, core, "--sysroot", root, "--executable", other)
    assert all(text in error for text in (str(other), build_id(other), build_id(moved / host.name), "--executable"))


@on("3.12", "debian")
def test_an_interpreter_that_was_upgraded(lab):
    program = Path(shutil.copy(lab.python, lab.folder / "app"))
    home = {} if lab.version == "debian" else {"PYTHONHOME": str(lab.python.parents[1])}
    target = lab.start(ONE_THREAD, command=[program], **home, **SMALL)
    program.unlink()
    shutil.copy("/bin/true", program)
    core = abort(lab, target)
    assert_is_whole(dump(lab, core, "--executable", lab.python), target.truth)
    # The core has the runtime and its threads, but the names of types are in the file.
    process = dump(lab, core)
    assert ["error" in thread for thread in process["threads"]] == [True, True]
    had = build_id(lab.python) if lab.version == "debian" else "no build id"
    assert all(text in process["warnings"][0] for text in (str(program), build_id(program), had, "--executable"))


@needs_root
@on("3.9", "3.14")
def test_cores_of_a_pid_namespace(lab):
    # The first process of a namespace ignores signals from outside, so it has to crash by itself.
    source = "import _thread, ctypes; _thread.start_new_thread(lambda: (input(), ctypes.string_at(8)), ())\n"
    target = lab.start(source + ONE_THREAD, command=[*OWN_IDS, lab.python], **SMALL)
    pid = only_child(target.pid)
    outside = dump(lab, gcore(lab, pid))
    assert_is_whole(outside, with_our_ids(pid, target.truth))
    allow_core(pid)
    target.communicate("\n", timeout=20)
    inside = dump(lab, left_core(lab, target))
    assert_is_whole(inside, target.truth)
    assert (outside["pid"], inside["pid"]) == (pid, 1)


def test_what_is_no_core_of_python(lab):
    core = abort(lab, lab.spawn("sleep", "100"))
    assert "(sleep 100) is not Python" in refusal(lab, core, exits=5)
    assert "--sysroot" in refusal(lab, core, "--sysroot", core)

    whole = core.read_bytes()
    for content, cause in [
        (b"", "is empty"),
        (b"print('hello')\n" * 9, "is not a core file"),
        (Path("/bin/true").read_bytes(), "--executable"),
        (whole[:4] + b"\1" + whole[5:], "32-bit"),
        (whole[:18] + b"\x3e" + whole[19:], "build for x86-64")
        if ON_AARCH64
        else (whole[:18] + b"\xb7" + whole[19:], "build for aarch64"),
        (whole[:18] + b"\xf3" + whole[19:], "another CPU"),
        (b"\xfd7zXZ\0" + bytes(99), "xz -d"),
    ]:
        core.write_bytes(content)
        assert cause in refusal(lab, core)
    assert "is not a core file" in refusal(lab, packed(lab.script("pass"), "gzip"))
    os.mkfifo(lab.folder / "fifo")
    for path, cause in [(".", "is a folder"), ("fifo", "not a regular file"), ("none", "No such file")]:
        assert cause in refusal(lab, path)
