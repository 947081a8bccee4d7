"""What the system closes, hides or lacks is neither taken for fine nor blamed on the target."""

import gzip
import json
import os
import signal
import time
from pathlib import Path

import pytest
from harness import (
    ON_AARCH64,
    SAMPLER,
    PauseTrace,
    Stacks,
    assert_same_stacks,
    needs_root,
    on,
    status_of,
    wait_for_state,
    wait_until,
)
from native_lab import markers

AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]

# It makes each file whose path ends in $HIDDEN seem absent, and notes that it did.
HIDING_LIBRARY = """
    #include <errno.h>
    #include <stdarg.h>
    #include <stdlib.h>
    #include <string.h>
    #include <sys/syscall.h>
    #include <unistd.h>
    int open(const char *path, int flags, ...) {
      va_list rest;
      va_start(rest, flags);
      const char *name = strrchr(path, '/');
      if (!name || strcmp(name + 1, getenv("HIDDEN"))) return syscall(SYS_openat, -100, path, flags, va_arg(rest, int));
      syscall(SYS_mkdirat, -100, "was-hidden", 0700);
      errno = ENOENT;
      return -1;
    }
    int open64(const char *, int, ...) __attribute__((alias("open")));
"""


def with_capabilities(*names):
    listed = ",".join(f"+{name}" for name in names)
    return [*AS_NOBODY, f"--inh-caps={listed}", f"--ambient-caps={listed}"]


def with_proc(options):
    return ["unshare", "-m", "sh", "-c", f'mount -t proc -o {options} proc /proc && exec "$@"', "sh"]


def without_file(lab, name):
    return ["env", f"LD_PRELOAD={lab.compile(HIDING_LIBRARY, 'hide.so', '-shared', '-fPIC')}", f"HIDDEN={name}"]


def spawn(lab, under, *arguments):
    with SAMPLER.open() as program:  # Another user may not be able to reach the build folder.
        number = program.fileno()
        return lab.spawn(*under, f"/proc/self/fd/{number}", *arguments, pass_fds=[number])


def run(lab, under, *arguments, exits=0):
    sampler = spawn(lab, under, *arguments)
    out, err = sampler.communicate(timeout=60)
    assert sampler.returncode == exits, err
    return out, err


def record(lab, under, *arguments):
    out, err = run(lab, under, "-o", "-", "-r", 100, *arguments)
    return Stacks.parse(out), err


def dumped(lab, under, *arguments, exits=0):
    out, err = run(lab, under, "dump", "--json", *arguments, exits=exits)
    return json.loads(out)["processes"], err


def start_busy(lab):
    target = lab.start("ready(); work()")
    wait_until(lambda: lab.record("-p", target.pid, "-d", 0.05).holding("work"))
    return target


@needs_root
@pytest.mark.parametrize("native", [[], ["--native"]])
def test_with_cap_sys_ptrace_alone_nothing_is_paused(lab, native):
    flags = ["--blocking", *native]
    target = start_busy(lab)
    trace = PauseTrace(lab)
    stacks, summary = record(lab, trace.under + with_capabilities("sys_ptrace"), *flags, "-p", target.pid, "-d", 0.3)
    assert not trace.has_pause()
    assert stacks.holding("work") == stacks.total() > 0
    assert markers(stacks) == ({"<no native frames: thread not paused>"} if native else set())
    assert summary.count("CAP_DAC_READ_SEARCH") == 1

    stacks, summary = record(
        lab, trace.under + with_capabilities("sys_ptrace", "dac_read_search"), *flags, "-p", target.pid, "-d", 0.3
    )
    assert trace.has_pause()
    assert stacks.holding("_start" if native else "work")
    assert "Warning" not in summary


@needs_root
def test_a_dump_says_that_waits_are_closed_to_it_and_the_remedy_opens_them(lab):
    target = lab.start("""
        import socket
        server = socket.create_server(("127.0.0.1", 0))
        spawn("server", server.accept)
        report_when_settled(port=server.getsockname()[1])
    """)
    (process,), _ = dumped(lab, with_capabilities("sys_ptrace"), "-p", target.pid)
    (warning,) = process["warnings"]
    assert "CAP_DAC_READ_SEARCH" in warning
    (process,), _ = dumped(lab, with_capabilities("sys_ptrace", "dac_read_search"), "-p", target.pid)
    assert not process.get("warnings")
    assert f"listening on 127.0.0.1:{target.truth['port']}" in json.dumps(process["threads"])


@needs_root
def test_cap_sys_ptrace_alone_is_enough_for_stacks(lab):
    under = with_capabilities("sys_ptrace")
    target = lab.start("shapes.py")
    assert_same_stacks(dumped(lab, under, "-p", target.pid)[0][0], target.truth)
    stacks, summary = record(lab, under, "-p", target.pid, "-d", 0.2)
    assert stacks.holding("block")
    assert "Warning" not in summary
    assert "is not Python" in run(lab, under, "dump", "-p", lab.spawn("sleep", 60).pid, exits=5)[1]


@on("3.9", "3.14")
@pytest.mark.parametrize(
    "under",
    [pytest.param(with_capabilities("sys_ptrace"), marks=needs_root), ["prlimit", "--nofile=12"]],
    ids=["closed", "no room"],
)
def test_an_exec_is_noticed_without_the_file_of_the_memory(lab, under):
    """Without randomization, the new program has the same things at the same addresses."""
    target = lab.start(
        """
        def first(): input(), os.execv(sys.executable, [sys.executable, __file__, "again"])
        def again(): ready(), block()
        again() if sys.argv[1:] else (ready(), first())
        """,
        ["setarch", "-R", lab.python],
    )
    sampler = spawn(lab, under, "-v", "-o", "-", "-p", target.pid, "-d", 10)
    assert any("runs CPython" in line for line in sampler.stderr)
    # A read in the midst of the exec would fail, and so give it away.
    sampler.send_signal(signal.SIGSTOP)
    wait_for_state(sampler.pid, "T")
    print(file=target.stdin, flush=True)
    target.stdout.readline()
    sampler.send_signal(signal.SIGCONT)
    assert any("no longer runs" in line for line in sampler.stderr)
    assert any("runs CPython" in line for line in sampler.stderr)
    target.kill()
    sampler.communicate(timeout=30)
    assert sampler.returncode == 0


@pytest.mark.parametrize("name", ["syscall", "io"])
@pytest.mark.parametrize("native", [[], ["--native"]])
def test_where_a_file_of_the_guard_is_absent_nothing_is_paused(lab, name, native):
    target = start_busy(lab)
    trace = PauseTrace(lab)
    under = trace.under + without_file(lab, name)
    lab.run("--blocking", *native, "-p", target.pid, "-d", 0.3, "-o", "out.pb.gz", under=under)
    assert not trace.has_pause()
    report = lab.run("report", "out.pb.gz")[0]
    assert "work" in report
    assert f"Warning: this system lacks /proc/PID/{name}" in report


def test_threads_that_end_are_no_reason_for_a_warning(lab):
    target = lab.start("""
        ready()
        while True: spawn("brief", work, 0.0002).join()
    """)
    assert "Warning" not in lab.record("-n", "-p", target.pid, "-d", 0.5, "-r", 5000).summary


@needs_root
@pytest.mark.parametrize("hidepid", [1, 2])
def test_a_process_that_hidepid_hides(lab, hidepid):
    target = lab.start("ready(); block()")
    proc = with_proc(f"hidepid={hidepid}")
    for command in (["dump"], ["record", "-o", "-"], ["top"]):
        err = run(lab, [*proc, *AS_NOBODY], *command, "-p", target.pid, exits=4)[1]
        assert all(words in err for words in ("it exists", "hidepid", "CAP_SYS_PTRACE", "sudo"))
    assert "hidepid" in run(lab, [*proc, *AS_NOBODY], "dump", "--match", f"{lab.folder}/app.py", exits=3)[1]
    assert dumped(lab, [*proc, *with_capabilities("sys_ptrace")], "-p", target.pid)[0][0]["pid"] == target.pid
    target.kill()
    target.wait()
    assert "there is no process" in run(lab, [*proc, *AS_NOBODY], "dump", "-p", target.pid, exits=3)[1]


# The parent and one grandchild are nobody's. The child between them is root's.
MIXED_FAMILY = """
    import ctypes
    def become_nobody():
        os.setgroups([]), os.setgid(65534), os.setuid(65534)
        ctypes.CDLL(None).prctl(4, 1, 0, 0, 0)  # PR_SET_DUMPABLE
        ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_ulong(-1), 0, 0, 0)  # PR_SET_PTRACER
    def grandchild(): os.write(done, b"."), block()
    wait, done = os.pipe()
    if (child := os.fork()) == 0:
        if os.fork() == 0: become_nobody(), grandchild()
        block()
    become_nobody(), os.read(wait, 1), ready(child=child), block()
"""


@needs_root
@pytest.mark.parametrize("hidepid", [0, 1, 2])
def test_a_child_that_is_closed_or_hidden_is_counted_and_its_own_are_found(lab, hidepid):
    target = lab.start(MIXED_FAMILY)
    under = [*with_proc(f"hidepid={hidepid}"), *AS_NOBODY]
    refusal = f"not allowed to read process {target.truth['child']}"
    stacks, summary = record(lab, under, "-s", "-p", target.pid, "-d", 0.5)
    assert stacks.holding("grandchild")
    assert "Processes left out, because they could not be read: 1\n" in summary
    assert refusal in summary
    processes, err = dumped(lab, under, "-s", "-p", target.pid, exits=4)
    assert len(processes) == 2
    assert refusal in err
    assert ("hidepid" in err) == ("hidepid" in summary) == (hidepid != 0)


@needs_root
def test_a_descendant_that_cannot_be_read_is_not_said_to_be_no_python(lab):
    """Root without capabilities may read only processes that have none either."""
    powerless = ["setpriv", "--bounding-set=-all"]
    command = ["sh", "-c", f"{lab.python} $0 & exec {' '.join(powerless)} sleep 60"]
    target = lab.start("ready(); block()", command)
    wait_until(lambda: status_of(target.pid)["Name"] == "sleep")
    err = lab.run("dump", "-p", target.pid, under=powerless, exits=5)[1]
    assert f"not allowed to read process {target.truth['pid']}" in err
    assert "Nor is any" not in err


def test_children_are_found_without_the_kernels_list(lab):
    target = lab.start("""
        def grandchild(): ready(), block()
        def child(): block() if os.fork() else grandchild()
        if (pid := os.fork()) == 0: child()
        os.waitpid(pid, 0)
    """)
    (child,) = Path(f"/proc/{target.pid}/task/{target.pid}/children").read_text().split()
    wait_for_state(target.pid, "S")
    under = without_file(lab, "children")
    stacks, summary = record(lab, under, "-s", "-p", target.pid, "-d", 0.3)
    assert (lab.folder / "was-hidden").exists()
    assert stacks.holding("grandchild")
    assert "of 3 processes" in summary
    assert "Warning" not in summary
    processes, _ = dumped(lab, under, "-s", "-p", target.pid)
    assert {process["pid"] for process in processes} == {target.pid, int(child), target.truth["pid"]}
    assert f"for process {child} (" in run(lab, under, "dump", "-p", target.pid)[0]
    assert "Child processes were left out" in record(lab, under, "-p", target.pid, "-d", 0.3)[1]


ENDING_MAIN = """
    import ctypes
    def left_behind(): ctypes.CDLL(None).pthread_exit(0)
    def worker(): block()
    spawn("worker", worker), settle(), ready(), input(), left_behind()
"""


def end_main_thread(target):
    print(file=target.stdin, flush=True)
    wait_for_state(target.pid, "Z")


@on("3.9", "3.14", "3.14t")
def test_a_main_thread_that_has_ended_gets_no_samples(lab):
    target = lab.start(ENDING_MAIN)
    end_main_thread(target)
    for flags in ([], ["--native"], ["--blocking"]):
        stacks = lab.record("-p", target.pid, "-d", 0.2, *flags)
        assert stacks.holding("worker") == stacks.total() > 0
        assert "Warning" not in stacks.summary
    screen = lab.run("top", "-p", target.pid, "-d", 0.3)[0]
    assert "worker" in screen
    assert "left_behind" not in screen
    assert "MainThread" not in screen


@pytest.mark.parametrize("sandboxed", [False, True])
def test_a_main_thread_that_ends_during_a_recording(lab, sandboxed):
    target = lab.start(ENDING_MAIN)
    under = ["strace", "-Df", "-o", os.devnull, "-e", "inject=process_vm_readv:error=EPERM"] if sandboxed else []
    sampler = spawn(lab, under, "top", "-v", "-p", target.pid, "-r", 100, "--interval", "100ms", "-o", "out.folded")

    def await_snapshots(count):
        for _ in range(count):
            assert any("block" in line for line in sampler.stdout)

    await_snapshots(1)
    end_main_thread(target)
    await_snapshots(20)
    target.kill()
    sampler.communicate(timeout=30)
    stacks = lab.recorded()
    assert 0 < stacks.total() - stacks.holding("worker") < stacks.holding("worker")
    assert stacks.holding("left_behind") < stacks.holding("worker") / 4


def test_the_warnings_of_a_saved_profile_are_bounded_and_stay_text(lab):
    def field(number, data):
        assert len(data) < 1 << 14
        return bytes([number << 3 | 2, len(data) & 127 | 128, len(data) >> 7]) + data

    warnings = ["\x1b[2J" + "x" * 2000, *(f"number {index}" for index in range(19))]
    strings = [
        "",
        "samples",
        "count",
        "f",
        "#pystack-sample=1",
        *(f"#warning.{number}={text}" for number, text in enumerate(warnings)),
    ]
    profile = [
        field(1, b"\x08\x01\x10\x02"),  # The type of samples.
        field(2, b"\x08\x01\x10\x01"),  # A sample, its location and its function.
        field(4, b"\x08\x01" + field(4, b"\x08\x01")),
        field(5, b"\x08\x01\x10\x03"),
        *(field(6, text.encode()) for text in strings),
        field(13, bytes(range(4, len(strings)))),  # Comments.
    ]
    (lab.folder / "in.pb.gz").write_bytes(gzip.compress(b"".join(profile)))
    report = lab.run("report", "in.pb.gz")[0]
    assert f"Warning: \\x1b[2J{'x' * 1020}…\n" in report
    assert report.count("Warning: ") == 16
    assert "Further warnings: 4\n" in report


@on("3.9")
def test_a_child_that_is_met_before_its_first_turn_on_a_cpu(lab):
    """Until then, the thread library's record has the parent's id. This child puts that back for a while."""
    target = lab.start(f"""
        import ctypes
        def later(): block()
        if os.fork(): block()
        recorded_id = ctypes.c_int.from_address(threading.get_ident() + {208 if ON_AARCH64 else 720})
        assert recorded_id.value == os.getpid()
        recorded_id.value = os.getppid()
        ready(), input()
        recorded_id.value = os.getpid()
        later()
    """)
    sampler = lab.record_in_background("-p", target.truth["pid"], "-r", 100, "-d", 2)
    time.sleep(0.2)
    print(file=target.stdin, flush=True)
    sampler.communicate(timeout=30)
    assert lab.recorded().holding("later")
