"""What the pauses of `--native --blocking` do to the target."""

import os
import subprocess
import time
from pathlib import Path

import pytest
from harness import BUILD, is_free, name_of, on, status_of, wait_until
from native_lab import SCANNED, count, frames_of, library, markers, names

SPARED = "<no native frames: a pause could cut its writes short>"


@on("3.12", "3.15")
@pytest.mark.parametrize("flag", ["--nonblocking", "--blocking"])
def test_blocked_threads_are_left_asleep(lab, flag):
    """A pause would make `epoll_wait` fail, and this caller would then return."""
    library(
        lab,
        "#include <sys/epoll.h>\nvoid c_wait(void) { struct epoll_event e; epoll_wait(epoll_create(1), &e, 1, -1); }",
    )
    target = lab.start("""
        import ctypes, select
        def py_wait(): ctypes.CDLL("./libcalls.so").c_wait()
        threads = [spawn("c", py_wait), spawn("poller", select.epoll().poll), spawn("sleeper", block)]
        time.sleep(0.2)
        ready(tids=[thread.native_id for thread in threads])
        work()
    """)

    def switches():
        return [status_of(f"{target.pid}/task/{tid}")["voluntary_ctxt_switches"] for tid in target.truth["tids"]]

    before = switches()
    stacks = lab.record("-n", flag, "-p", target.pid, "-d", 0.3)
    assert "c_wait" in names(frames_of(lab.dump(target.pid, "-n", flag), "c"))
    assert switches() == before
    assert count(stacks, "start_thread py_wait ffi_call c_wait epoll_wait") == stacks.holding("block") > 0
    assert SCANNED not in markers({stack for stack in stacks if "c_wait" not in map(name_of, stack)})


def test_a_killed_sampler_leaves_every_thread_running(lab):
    target = lab.start("""
        import hashlib
        def churn():
            while True: spawn("brief", hashlib.sha256, bytes(100_000)).join()
        spawn("churn", churn), spawn("busy", work), ready(), block()
    """)
    for delay in range(6):
        sampler = lab.record_in_background("-n", "--blocking", "-p", target.pid, "-r", 100_000)
        time.sleep(0.05 + delay / 100)
        sampler.kill()
        sampler.wait()
        wait_until(lambda: status_of(target.pid)["TracerPid"] == "0")
    stacks = lab.record("-n", "--blocking", "-p", target.pid, "-d", 0.3)
    assert count(stacks, "start_thread churn") > 0
    assert count(stacks, "start_thread work") > 0


def test_a_thread_that_cannot_be_paused_keeps_its_python_frames(lab):
    target = lab.start("ready(); work()")
    lab.spawn("strace", "-o", "/dev/null", "-p", target.pid)
    wait_until(lambda: not is_free(target.pid))
    stacks = lab.record("-n", "--blocking", "-p", target.pid, "-d", 0.2)
    assert {stack[-1] for stack in stacks} == {"<no native frames: thread not paused>"}
    assert stacks.holding("work") > 0
    assert "Samples without native frames" in stacks.summary


@pytest.mark.parametrize("flags", [["--native"], []])
def test_a_thread_that_makes_long_writes_to_a_pipe_is_never_paused(lab, flags):
    target = lab.start("""
        import subprocess
        reader = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
        short = []
        def write():
            work(0.001)
            if os.write(reader.stdin.fileno(), bytes(1 << 20)) < 1 << 20: short.append(1)
        def writer():
            write(), write(), ready()
            while True: write()
        spawn("writer", writer), sys.stdin.readline()
        print(json.dumps(len(short)), flush=True), os._exit(0)
    """)
    stacks = lab.record("--blocking", *flags, "-p", target.pid, "-d", 0.4)
    assert target.ask() == 0
    assert stacks.holding("work") > 0
    assert SPARED in markers(stacks) if flags else "without a pause" in stacks.summary


def test_a_thread_that_was_seen_to_sleep_in_a_write_is_never_paused(lab):
    """The kernel does not count what is sent to a socket as written."""
    target = lab.start("""
        import socket
        ours, theirs = socket.socketpair()
        def sender(): ours.sendall(bytes(8 << 20)), work()
        thread = spawn("sender", sender)
        ready(tid=thread.native_id), sys.stdin.readline()
        time.sleep(0.3)
        while True: theirs.recv(1 << 20)
    """)
    wait_until(lambda: Path(f"/proc/{target.truth['tid']}/syscall").read_text().startswith("44 "))
    sampler = lab.record_in_background("-n", "--blocking", "-p", target.pid, "-d", 1.5)
    print(file=target.stdin, flush=True)
    sampler.communicate()
    leaves = {stack[-1] for stack in lab.recorded() if "work" in map(name_of, stack)}
    # While it waits for the GIL, it is copied without a pause.
    assert {leaf for leaf in leaves if "futex" not in leaf} == {SPARED}


def test_long_writes_to_a_disk_cost_no_frames(lab):
    target = lab.start(f"""
        with open("{BUILD}/written-{os.getpid()}", "wb", buffering=0) as file:
            os.unlink(file.name), file.write(bytes(16 << 20))
        ready(), work()
    """)
    stacks = lab.record("-n", "--blocking", "-p", target.pid, "-d", 0.2)
    on_disk = subprocess.check_output(["stat", "-fc%T", BUILD], text=True).strip() != "tmpfs"
    assert (SPARED not in markers(stacks)) == on_disk


@pytest.mark.alone
def test_without_pauses_short_bursts_of_work_keep_their_share(lab):
    target = lab.start("""
        ready()
        while True: work(0.0001), time.sleep(0.00002)
    """)
    stacks = lab.record("-n", "-p", target.pid, "-d", 0.5)
    assert stacks.holding("work") > 0.1 * stacks.total()
