"""A dump of many processes reads each program file and source file once, and gives each process only its own."""

import json
import os
import subprocess

from harness import needs_root, on, wait_for_state
from native_lab import CALLS, library, names

THROUGH_C = """
    import ctypes
    def leaf():
        os.write(1, b'{"reporter": %d}' % os.getpid() + os.linesep.encode())
        block()
    def call(path):
        ctypes.CDLL(path).c_outer(ctypes.CFUNCTYPE(None)(leaf))
"""


def in_own_mounts(lab, steps):
    return ["unshare", "-m", "sh", "-ec", f'{steps}; exec "$@"', "sh", lab.python]


def library_frames(lab, targets):
    """Those of each target, from one dump of them all."""
    output = lab.run("dump", "--json", "--native", *(f"--pid={target.pid}" for target in targets))[0]
    return [
        [frame for frame in process["threads"][0]["frames"] if frame.get("module") == "libcalls.so"]
        for process in json.loads(output)["processes"]
    ]


@on("3.12")
def test_forks_do_not_have_their_files_read_again(lab):
    size = 2_000_000
    library(lab, CALLS + "".join(f"void f{number}_{'x' * 2000}(void) {{}}\n" for number in range(size // 2000)))
    program = """
    for _ in range(5):
        if os.fork() == 0: break
    call("./libcalls.so")
    """
    target = lab.start(THROUGH_C + program + f"# {'x' * 78}\n    " * (size // 80))
    for _ in range(5):
        wait_for_state(json.loads(target.stdout.readline())["reporter"], "S")

    def dump_and_bytes_read(*flags):
        # A process's `rchar` includes that of the children it has waited for.
        shell = ["sh", "-c", '"$@" && grep rchar /proc/$$/io', "sh"]
        output = lab.run("dump", "--full", "--native", "--pid", target.pid, *flags, under=shell)[0]
        return output, int(output.split()[-1])

    output, for_all = dump_and_bytes_read("-s")
    assert output.count("c_inner (libcalls.so)") == output.count('call("./libcalls.so")') == 6
    assert for_all - dump_and_bytes_read()[1] < size


@needs_root
@on("3.12")
def test_two_libraries_with_one_path_inode_and_first_page_keep_their_names(lab):
    (lab.folder / "inside").mkdir()
    built = library(lab).read_bytes()
    targets = []
    for name in "c_first", "c_other":
        content = built.replace(b"c_inner", name.encode())
        assert content[:4096] == built[:4096]
        (lab.folder / name).write_bytes(content)
        command = in_own_mounts(lab, f"mount -t tmpfs none inside; cp {name} inside/libcalls.so")
        targets.append(lab.start(THROUGH_C + "    call('inside/libcalls.so')", command))
    assert [names(frames) for frames in library_frames(lab, targets)] == [
        ["c_outer", "c_first"],
        ["c_outer", "c_other"],
    ]


@needs_root
@on("3.12")
def test_a_debug_file_serves_only_the_processes_that_can_see_it(lab):
    library(lab, CALLS, "-g")
    (lab.folder / ".debug").mkdir()
    steps = "objcopy --only-keep-debug libcalls.so .debug/kept; objcopy -S --add-gnu-debuglink=.debug/kept libcalls.so"
    subprocess.run(["sh", "-ec", steps], cwd=lab.folder, check=True)
    targets = [
        lab.start(THROUGH_C + "    call('./libcalls.so')", in_own_mounts(lab, step))
        for step in ("mount -t tmpfs none .debug", "true", "mount -t tmpfs none .debug")
    ]
    assert ["c_inner" in names(frames) for frames in library_frames(lab, targets)] == [False, True, False]


@needs_root
@on("3.12")
def test_source_text_comes_from_each_processs_own_root_and_rights(lab):
    """All run `/job.py`. The first two have one root and one user, and differ only in their groups."""
    for root, mark in ("one", "FIRST"), ("two", "OTHER"):
        (lab.folder / root).mkdir(0o755)
        (lab.folder / root / "job.py").write_text(f"block()  # {mark}\n")
        os.chown(lab.folder / root / "job.py", 0, 4242)
        (lab.folder / root / "job.py").chmod(0o640)
    program = """
        os.chroot(os.environ["ROOT"])
        os.setgroups([int(os.environ["GROUP"])])
        os.setgid(65534)
        os.setuid(65534)
        exec(compile("ready(reporter=os.getpid()); block()", "/job.py", "exec"))
    """
    places = [("one", "4242"), ("one", "4243"), ("two", "4242")]
    targets = [lab.start(program, ROOT=root, GROUP=group) for root, group in places]
    output = lab.run("dump", "--full", *(f"--pid={target.pid}" for target in targets))[0]
    shown = [[mark for mark in ("FIRST", "OTHER") if mark in thread] for thread in output.split("\nThread ")[1:]]
    assert shown == [["FIRST"], [], ["OTHER"]]


@on("3.12")
def test_workers_have_their_own_listening_sockets_named(lab):
    """Forks share the first socket, and the last of them listens on another under the same descriptor."""
    target = lab.start("""
        import socket
        server = socket.create_server(("127.0.0.1", 0))
        ready()
        input()
        for number in range(3):
            if os.fork() != 0: continue
            if number == 2:
                server.close()
                server = socket.create_server(("127.0.0.1", 0))
            os.write(1, f"{os.getpid()} {server.getsockname()[1]}{os.linesep}".encode())
            server.accept()
        block()
    """)
    print(file=target.stdin, flush=True)
    ports = dict(map(int, target.stdout.readline().split()) for _ in range(3))
    for pid in ports:
        wait_for_state(pid, "S")
    workers = json.loads(lab.run("dump", "--json", "-s", "--pid", target.pid)[0])["processes"][1:]
    assert len(set(ports.values())) == 2
    assert {
        worker["pid"]: worker["threads"][0]["waits_for"]["detail"].partition("listening on ")[2] for worker in workers
    } == {pid: f"127.0.0.1:{port}" for pid, port in ports.items()}
