"""What only aarch64 has. tools/ports/aarch64 runs this in an emulated machine, beside the integration tests."""

# ruff: noqa: F811

import os
import signal
from pathlib import Path

import pytest
import test_cores as cores
import test_waits
from conftest import lab, version  # noqa: F401
from harness import BUILD, named, on, wait_for_state
from native_lab import (
    CALLS,
    FFI_CALL,
    SCANNED,
    count,
    dumped,
    frames_of,
    in_order,
    library,
    markers,
    names,
    without_unmatched,
)
from test_native import NO_TABLES, ONLY_FRAME_POINTERS, THROUGH_C, run
from test_waits import CROSSED, deadlocks_of

# With 7 bits to a signature, one in 128 is zero.
PROOF_OF_SIGNING = """
    int c_signs(void) {
        long changes = 0;
        for (long number = 0; number < 64; ++number) {
            register long pointer __asm__("x17") = 4096, salt __asm__("x16") = number;
            __asm__("pacia1716" : "+r"(pointer) : "r"(salt));
            changes |= pointer ^ 4096;
        }
        return changes != 0;
    }
"""


def test_pages_have_the_size_that_the_machine_was_chosen_for():
    assert os.sysconf("SC_PAGESIZE") == (16384 if os.uname().release.endswith("16k") else 4096)


@pytest.mark.parametrize(
    ("protection", "flags"),
    [("pac-ret", ()), ("pac-ret+b-key+bti", ()), ("pac-ret", ONLY_FRAME_POINTERS), ("pac-ret", (*NO_TABLES, "-s"))],
    ids=["table", "second_key", "frame_pointer", "scan"],
)
def test_signed_return_addresses_are_followed(lab, protection, flags):
    library(lab, CALLS + PROOF_OF_SIGNING, f"-mbranch-protection={protection}", *flags)
    target = lab.start(THROUGH_C.replace("report_and_block()", "report_and_block(signs=calls.c_signs())"))
    assert target.truth["signs"], "this CPU has no pointer authentication"
    live = dumped(lab, target)
    seen = names(live)
    assert in_order(f"start_thread py_root py_key {FFI_CALL} c_outer py_leaf", seen), seen
    after = seen[seen.index("c_outer") + 1 :]
    assert (after[0], after[1].split("+")[0]) == (SCANNED, "libcalls.so") if "-s" in flags else after[0] == "c_inner"
    if not flags:
        assert names(frames_of(cores.dump(lab, cores.abort(lab, target), "--native"))) == seen


def test_a_leaf_without_a_table_is_left_by_its_link_register(lab):
    """It takes some stack and leaves the frame pointer alone, as hand-written kernels do."""
    library(
        lab,
        r"""
        __asm__(".type c_leaf, %function; c_leaf: b 1f; 1: sub sp, sp, 176; 2: b 2b; .size c_leaf, . - c_leaf");
        __attribute__((visibility("hidden"))) void c_leaf(void);
        void c_outer(void) { c_leaf(); }
        """,
    )
    target = lab.start("import ctypes\nspin = ctypes.CDLL('./libcalls.so').c_outer\nready()\nspin()")
    stacks = without_unmatched(lab.record("-n", "-p", target.pid, "-d", 0.5, "-r", 50))
    assert count(stacks, f"_start <module> {FFI_CALL} c_outer c_leaf") == stacks.holding("c_leaf") > 0
    assert markers(stacks) == {SCANNED}


def test_a_caller_that_only_a_register_names_is_never_left_out(lab):
    """A thread in `read` is not paused, so its registers are not to be had. One in `nanosleep` is, on request."""
    library(
        lab,
        """
        #include <sys/syscall.h>
        #include <unistd.h>
        static long room[2] = {1000000};
        __attribute__((noinline)) static void c_read(void) { syscall(SYS_read, 0, room, 1); }
        __attribute__((noinline)) static void c_sleep(void) { syscall(SYS_nanosleep, room, 0); }
        void c_outer(int reads) { reads ? c_read() : c_sleep(); }
        """,
    )
    target = lab.start("""
        import ctypes
        wait = ctypes.CDLL("./libcalls.so").c_outer
        spawn("reader", wait, 1), spawn("sleeper", wait, 0)
        report_when_settled()
    """)
    process = lab.dump(target.pid, "-n", "--blocking")
    reader, sleeper = (names(frames_of(process, name)) for name in ("reader", "sleeper"))
    assert sleeper[-3:] == ["c_outer", "c_sleep", "syscall"]
    assert "start_thread" in sleeper
    assert reader == [*sleeper[:-2], SCANNED, "<unknown code>", "syscall"]
    assert names(frames_of(lab.dump(target.pid, "-n"), "sleeper")) == reader


@on("3.12", "3.14")
def test_a_deadlock_shows_while_stopped_and_in_a_core(lab):
    """Linux forgets the call of a thread that it stops or dumps."""
    target = lab.start(CROSSED)
    live = lab.verdict("--pid", target.pid)
    assert live.startswith("Deadlock")
    target.send_signal(signal.SIGSTOP)
    for task in Path(f"/proc/{target.pid}/task").iterdir():
        wait_for_state(task.name, "T")
    assert deadlocks_of(lab.dump(target.pid)) == [["left", "right"]]
    target.send_signal(signal.SIGCONT)
    assert lab.verdict("--core", cores.abort(lab, target)).endswith(live)


def test_a_core_has_the_calls_of_blocked_threads(lab):
    target = lab.start("""
        import select, socket
        near, far = socket.socketpair()
        spawn("receiver", near.recv, 1), spawn("poller", select.epoll().poll), spawn("sleeper", block)
        report_when_settled(descriptor=near.fileno())
    """)
    threads = cores.dump(lab, cores.abort(lab, target))["threads"]
    receiver, poller, sleeper = (named(threads, name)["waits_for"] for name in ("receiver", "poller", "sleeper"))
    assert [wait["kind"] for wait in (receiver, poller, sleeper)] == ["io", "io", "sleep"]
    assert "recv" in receiver["detail"] and str(target.truth["descriptor"]) in receiver["detail"]
    assert poller["detail"] == "in epoll_wait"  # Its result has taken the place of its descriptor.


@on("debian")
def test_stacks_equal_those_of_libdw(lab):
    """They may part only where code has no table: in the PLT, and in the return from a signal's handler."""
    target = lab.start("native_jobs.py", JOB="ctypes")
    words = run(lab, BUILD / "compare_unwinders", str(target.pid), "300").split()
    outcomes = dict(zip(words[::2], map(int, words[1::2]), strict=True))
    print(outcomes)
    assert outcomes["different"] == 0
    assert outcomes["equal"] >= 200


@on("3.10", "debian")
def test_the_holder_of_the_gil_is_found_after_larger_locks(lab):
    test_waits.test_the_holder_of_the_gil_is_named(lab)
