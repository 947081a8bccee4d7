"""The native frames of running threads, which come from the kernel's samples and need no pause."""

import json
import re
import subprocess

import pytest
from harness import ALL, PROGRAMS, SAMPLER, PauseTrace, is_free, name_of, needs_root, on, wait_until
from native_lab import (
    FFI_CALL,
    UNMATCHED,
    count,
    frames_of,
    in_order,
    library,
    markers,
    names,
    scientific_python,
    without_perf_events,
)

REFUSED = "<no native frames: the kernel gives no samples>"
IN_KERNEL = "<no native frames: in the kernel>"
POWERLESS = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]

TWINS = """
    void c_alpha(long rounds) { for (volatile long i = 0; i < rounds; ++i) {} }
    void c_beta(long rounds) { for (volatile long i = rounds; i > 0; --i) {} }
"""


def with_native_leaf(stacks):
    return sum(samples for stack, samples in stacks.items() if not re.search(r"\.py:\d+\)$|^<.*>$", stack[-1]))


def assert_losses_are_counted(stacks):
    marked = sum(samples for stack, samples in stacks.items() if any("<no native" in frame for frame in stack))
    assert ("Samples without native frames" in stacks.summary) == (marked > 0)


@pytest.mark.parametrize("command", [["-o", "-", "-d", 0.3], ["top", "-d", 0.3], ["dump"]])
def test_no_thread_is_stopped(lab, command):
    target = lab.start("ready(); work()")
    wait_until(lambda: lab.record("-p", target.pid, "-d", 0.05).holding("work"))
    trace = lab.folder / "trace"
    under = ["strace", "-f", "--seccomp-bpf", "-e", "trace=ptrace,kill,perf_event_open", "-o", trace]
    assert "work" in lab.run(*command, "-n", "-p", target.pid, under=under)[0]
    assert set(re.findall(r"^\d+ +(\w+)\(", trace.read_text(), re.MULTILINE)) == {"perf_event_open"}


def test_no_write_is_cut_and_no_call_interrupted(lab):
    target = lab.spawn(lab.python, "-u", PROGRAMS / "sensitive.py")
    assert target.stdout.readline()
    assert count(lab.record("-n", "-p", target.pid, "-d", 0.5, "-r", 10_000), "write_blocks") > 0
    for _ in range(5):
        lab.dump(target.pid, "-n")
    counts = json.loads(target.communicate("\n")[0])
    assert counts.pop("writes") > 0 and counts.pop("waits") > 0
    assert counts == {"cut": 0, "interrupted": 0}


def test_a_traced_thread_has_its_native_frames(lab):
    target = lab.start("ready(); work()")
    lab.spawn("strace", "-o", "/dev/null", "-p", target.pid)
    wait_until(lambda: not is_free(target.pid))
    assert count(lab.record("-n", "-p", target.pid, "-d", 0.3), "_start work") > 0


@on(*ALL)
def test_brief_calls_stand_under_their_own_lines(lab):
    """Each call is over long before the kernel's sample is taken."""
    library(lab, TWINS)
    target = lab.start("""
        import ctypes
        calls = ctypes.CDLL("./libcalls.so")
        def both():
            ready(line=sys._getframe().f_lineno)
            while True:
                calls.c_alpha(1000)
                calls.c_beta(1000)
        both()
    """)
    stacks = lab.record("-n", "-p", target.pid, "-d", 0.6)
    lines = {
        (name_of(stack[-1]), int(re.search(r":(\d+)\)$", frame)[1]) - target.truth["line"])
        for stack in stacks
        for frame in stack
        if name_of(frame) == "both" and stack[-1].startswith("c_")
    }
    assert lines == {("c_alpha", 2), ("c_beta", 3)}
    assert stacks.holding(UNMATCHED) < 0.5 * stacks.total()
    assert_losses_are_counted(stacks)


@on("3.9", "3.12", "3.15")
@pytest.mark.parametrize("rounds", [300, 50_000_000])
def test_a_line_with_two_callers_does_not_mix_their_frames(lab, rounds):
    """From 3.11 a sample does not show the caller, so brief calls get a marker. A first sample may be wrong."""
    library(lab, TWINS)
    target = lab.start(f"""
        import ctypes
        calls = ctypes.CDLL("./libcalls.so")
        def call(function): function({rounds})
        def alpha(): call(calls.c_alpha)
        def beta(): call(calls.c_beta)
        ready()
        while True: alpha(), beta()
    """)
    stacks = lab.record("-n", "-p", target.pid, "-d", 1)
    assert count(stacks, "alpha c_beta") + count(stacks, "beta c_alpha") <= 0.05 * stacks.total()
    if rounds > 300 or lab.version == "3.9":
        assert min(count(stacks, "alpha call c_alpha"), count(stacks, "beta call c_beta")) > 0
    else:
        assert stacks.holding(UNMATCHED) > 0
    assert_losses_are_counted(stacks)


@on(*ALL)
def test_a_loop_of_pure_python_ends_in_its_own_lines(lab):
    target = lab.start("""
        def spin(total=0, seen={}):
            ready()
            while True:
                total = (total * 7 + 1001) % 100_003
                seen[total & 63] = total**0.5
        spin()
    """)
    stacks = lab.record("-n", "-p", target.pid, "-d", 0.4)
    assert count(stacks, "_start spin") > 0
    assert with_native_leaf({stack: 1 for stack in stacks if "ready" not in map(name_of, stack)}) == 0
    assert with_native_leaf(lab.record("--native-all", "-p", target.pid, "-d", 0.4)) > 0


@pytest.mark.parametrize("in_python", [True, False])
def test_a_stack_deeper_than_the_kernels_copy_is_whole(lab, in_python):
    library(
        lab,
        """
        #include <pthread.h>
        __attribute__((noinline)) static void c_spin(void) { for (volatile long i = 0;; ++i) {} }
        void* c_descend(void* levels) {
            volatile char room[1000];
            room[0] = 0;
            levels ? (void)c_descend((char*)levels - 1) : c_spin();
            return (char*)levels + room[0];
        }
        void c_start(void) { pthread_t id; pthread_create(&id, 0, c_descend, (void*)500); }
        """,
        "-O1",
    )
    call = "calls.c_descend(500)" if in_python else "calls.c_start(), block()"
    target = lab.start(f"import ctypes\ncalls = ctypes.CDLL('./libcalls.so')\nready()\n{call}")
    root = f"_start <module> {FFI_CALL}" if in_python else "start_thread"

    def dumped():
        return [names(thread["frames"]) for thread in lab.dump(target.pid, "-n")["threads"]]

    wait_until(lambda: any(in_order(f"{root} {'c_descend ' * 501} c_spin", seen) for seen in dumped()))
    stacks = lab.record("-n", "-p", target.pid, "-d", 0.4)
    assert count(stacks, f"{root} {'c_descend ' * 501} c_spin") == stacks.holding("c_spin") > 0


@pytest.mark.parametrize("answer", ["(SECCOMP_RET_ERRNO | EPERM)", "SECCOMP_RET_KILL_PROCESS"])
def test_a_kernel_that_refuses_costs_only_the_native_frames_of_running_threads(lab, answer):
    """Docker's default profile gives the first answer, and systemd's filters the second."""
    launcher = without_perf_events(lab, answer)
    target = lab.start("spawn('sleeper', block); settle(); ready(); work()")
    wait_until(lambda: lab.record("-p", target.pid, "-d", 0.05).holding("work"))
    trace = PauseTrace(lab)

    stacks = lab.record("-n", "-p", target.pid, "-d", 0.2, under=[*trace.under, launcher])
    assert {(name_of(stack[-2]), stack[-1]) for stack in stacks if "work" in map(name_of, stack)} == {("work", REFUSED)}
    assert count(stacks, "start_thread block") == stacks.holding("block") > 0
    assert_losses_are_counted(stacks)
    main = frames_of(lab.dump(target.pid, "-n", under=[*trace.under, launcher]), "MainThread")
    assert names(main)[-2:] == ["work", REFUSED]
    assert not trace.has_pause()

    # This recording has no end, so the message can only be from its start.
    sampler = lab.spawn(launcher, SAMPLER, "-n", "-p", target.pid, "-o", "out.folded", stderr=subprocess.PIPE)
    message = sampler.stderr.readline()
    assert all(words in message for words in ("seccomp", "--cap-add PERFMON", "--blocking")), message
    sampler.kill()

    paused = lab.record("-n", "--blocking", "-p", target.pid, "-d", 0.2, under=[launcher])
    assert count(paused, "_start work") > 0
    assert "seccomp" not in paused.summary


@needs_root
def test_time_in_the_kernel_has_its_frames_only_with_privileges(lab):
    """Without them, it must not be charged to what the line does in user space."""
    target = lab.start(
        """
        def draw():
            ready()
            while True: os.urandom(16 << 20)
        draw()
        """,
        [*POWERLESS, lab.python],
    )
    stacks = lab.record("-n", "-p", target.pid, "-d", 0.5)
    assert sum(samples for stack, samples in stacks.items() if "urandom" in ";".join(stack)) > 0.5 * stacks.total()
    assert IN_KERNEL not in markers(stacks)

    stacks = lab.record("-n", "-p", target.pid, "-d", 0.5, under=POWERLESS)
    assert stacks.holding("draw") == stacks.total()
    with open("/proc/sys/kernel/perf_event_paranoid") as setting:
        level = int(setting.read())
    assert bool(markers(stacks) & {IN_KERNEL, REFUSED}) == (level >= 2)
    assert with_native_leaf(stacks) < 0.5 * stacks.total() or level < 2


def test_idle_threads_of_a_blas_pool_stay_out_of_the_summary(lab):
    target = lab.start(
        "import numpy\nnumpy.ones((500, 500)) @ numpy.ones((500, 500))\nsettle(), ready(), work()",
        [scientific_python()],
        OPENBLAS_NUM_THREADS="2",
    )
    stacks = lab.record("-n", "-p", target.pid, "-d", 0.3)
    assert stacks.holding("blas_thread_server") > 0
    assert "idle samples" in stacks.summary
    assert not re.search("futex|cond_wait", stacks.summary)
    assert "blas_thread_server" not in lab.run("top", "-n", "-p", target.pid, "-d", 0.3)[0]
