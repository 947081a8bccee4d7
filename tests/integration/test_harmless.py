"""The target is never written to, and never left stopped."""

import json
import os
import random
import re
import signal
import time

import pytest
from harness import PROGRAMS, is_free, on, status_of, wait_for_state, wait_until

pytestmark = pytest.mark.alone

WORKING = "spawn('sleeper', block); ready(); work()"


@pytest.mark.parametrize("command", [["-o", "-", "-d", "0.2"], ["dump"], ["dump", "--locals"]])
def test_by_default_nothing_is_written_traced_or_signalled(lab, command):
    target = lab.start(WORKING)
    trace = lab.folder / "trace"
    assert "work" in lab.run(*command, "--pid", target.pid, under=["strace", "-f", "-o", trace])[0]
    calls = trace.read_text()
    assert "process_vm_readv(" in calls
    assert not re.search(r"\b(process_vm_writev|ptrace|t?g?kill|execve(?=.*python))\(|/proc/.*O_(WRONLY|RDWR)", calls)


def test_dumps_cut_no_write_and_interrupt_no_call(lab):
    """A pause would make a long write return short, and `epoll_wait` fail with EINTR."""
    target = lab.spawn(lab.python, "-u", PROGRAMS / "sensitive.py")
    assert target.stdout.readline()
    for number in range(int(os.environ.get("PYSTACK_HARMLESS_DUMPS", "100"))):
        assert "write_blocks" in lab.run("dump", "--pid", target.pid, *["--locals"] * (number % 2))[0]
    counts = json.loads(target.communicate("\n")[0])
    assert counts.pop("writes") > 0 and counts.pop("waits") > 0
    assert counts == {"cut": 0, "interrupted": 0}


@on("3.9", "3.14", "3.14t")
def test_blocking_pauses_who_runs_python_and_nobody_else(lab):
    target = lab.start("tid = spawn('sleeper', block).native_id; settle(); ready(tid=tid); work()")

    def switches():
        tids = (target.pid, target.truth["tid"])
        return [int(status_of(f"{target.pid}/task/{tid}")["voluntary_ctxt_switches"]) for tid in tids]

    before = switches()
    samples = lab.record("--pid", target.pid, "-d", "0.5", "-r", 200, "--blocking").holding("work")
    worker, sleeper = (now - then for now, then in zip(switches(), before, strict=True))
    assert worker >= samples > 0
    assert sleeper == 0


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM, signal.SIGTSTP])
def test_the_target_runs_on_whatever_happens_to_us(lab, ending):
    target = lab.start(WORKING)
    chance = random.Random(1)
    for _ in range(15):
        # Not a session of its own: the kernel spares an orphaned group a SIGTSTP.
        sampler = lab.record_in_background(
            "--pid", target.pid, "--blocking", "-r", 1e6, start_new_session=False, process_group=0
        )
        time.sleep(chance.uniform(0.005, 0.03))
        sampler.send_signal(ending)
        wait_for_state(sampler.pid, "TZ")
        wait_until(lambda: is_free(target.pid), seconds=2)
        sampler.kill()


def test_no_signal_is_lost_or_invented(lab):
    """Real-time signals queue, and the wake-up descriptor gets a byte for each."""
    target = lab.start("""
        import signal
        signal.signal(signal.SIGRTMIN, lambda *_: None)
        received, wakeup = os.pipe2(os.O_NONBLOCK)
        signal.set_wakeup_fd(wakeup)
        def answer():
            sys.stdin.readline()
            time.sleep(0.2)
            ready(count=len(os.read(received, 60000)))
            os._exit(0)
        spawn("answer", answer)
        ready()
        work()
    """)
    for _ in range(10):
        sampler = lab.record_in_background("--pid", target.pid, "--blocking", "-r", 1e6)
        for number in range(300):
            target.send_signal(signal.SIGRTMIN)
            time.sleep(0.00005)
            if number == 250:
                sampler.kill()
    assert target.ask()["count"] == 3000


def test_a_stopped_target_stays_stopped(lab):
    target = lab.start(WORKING)
    target.send_signal(signal.SIGSTOP)
    wait_for_state(target.pid, "T")
    assert lab.record("--pid", target.pid, "-d", "0.2", "--blocking").holding("<module>")
    wait_for_state(target.pid, "T")
    target.send_signal(signal.SIGCONT)
    wait_until(lambda: is_free(target.pid))


@pytest.mark.parametrize(("tasks", "callbacks", "in_pause"), [(199, 0, True), (200, 0, False), (1, 100_000, False)])
def test_a_dump_reads_tasks_in_its_pause_only_if_they_are_few_and_small(lab, tasks, callbacks, in_pause):
    target = lab.start(f"""
        import asyncio
        async def descend(depth): await (descend(depth - 1) if depth else asyncio.sleep(1e6))
        async def main():
            tasks = [asyncio.create_task(descend(10)) for _ in range({tasks})]
            for _ in range({callbacks}): tasks[0].add_done_callback(print)
            await asyncio.sleep(0)
            spawn("worker", lambda: (ready(), work()))
            await asyncio.sleep(1e6)
        asyncio.run(main())
    """)
    trace = lab.folder / "trace"
    tracer = ["strace", "-f", "--seccomp-bpf", "-e", "trace=ptrace,process_vm_readv", "-s", "0", "-o", trace]
    assert len(lab.dump(target.pid, "--blocking", under=tracer)["tasks"]) == tasks + 1
    pause = re.search(r"PTRACE_INTERRUPT.*PTRACE_DETACH", trace.read_text(), re.DOTALL)[0]
    copied = sum(map(int, re.findall(r"process_vm_readv.* = (\d+)", pause)))
    assert (copied > 500_000) == in_pause


def test_a_traced_target_is_read_without_a_pause(lab):
    target = lab.start(WORKING, command=["strace", "-o", "/dev/null", lab.python])
    stacks = lab.record("--pid", target.truth["pid"], "-d", "0.2", "--blocking")
    assert stacks.holding("work")
    assert "without a pause" in stacks.summary
    assert "without a pause" in lab.dump(target.truth["pid"], "--blocking")["warnings"][0]


def test_a_thread_that_cannot_stop_is_let_go(lab):
    """The parent of a vfork sleeps uninterruptibly, here with the GIL, until its child ends."""
    library = lab.compile(
        "#include <unistd.h>\nvoid hang(void) { if (!vfork()) { sleep(2); _exit(0); } }", "hang.so", "-shared"
    )
    target = lab.start(f"""
        import ctypes
        hang = ctypes.PyDLL("{library}").hang
        ready()
        hang()
        ready()
        work()
    """)
    wait_for_state(target.pid, "D")
    assert "without a pause" in lab.dump(target.pid, "--blocking")["warnings"][0]
    assert target.stdout.readline()
    assert is_free(target.pid)
