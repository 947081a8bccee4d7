"""Each sentence of a dump's verdict holds for all that it counts."""

import os
import re
import signal
from pathlib import Path

import pytest
from harness import named, needs_root, on, wait_for_state, wait_until


def verdict_with(lab, words, *arguments):
    """The verdict, once the target has come to where it holds these words."""
    verdicts = []
    try:
        wait_until(lambda: verdicts.append(lab.verdict(*arguments)) or words in verdicts[-1])
    finally:
        print(verdicts[-1])
    return verdicts[-1]


def test_threads_with_one_stack_and_different_peers(lab):
    target = lab.start("""
        import socket
        servers = [socket.create_server(("127.0.0.1", 0)) for _ in range(2)]
        ports = [server.getsockname()[1] for server in servers]
        def call(port): socket.create_connection(("127.0.0.1", port)).recv(1)
        for number, port in enumerate(ports[:1] + ports[1:] * 9):
            spawn(f"caller-{number}", call, port)
        report_when_settled(ports=ports)
    """)
    one, nine = (f"in recv on TCP socket to 127.0.0.1:{port}" for port in target.truth["ports"])
    waits = f"wait for I/O (9 threads {nine}; caller-0 {one})"
    waits = re.escape(waits) + r", from ports \d+, \d+, \d+ and 7 more"
    text = lab.run("dump", "--for", 0, "--pid", target.pid)[0]
    assert re.match(f"10 threads {waits}, at app.py:6 in call", text)
    assert re.search(rf"\n10 threads like this \(.*\), {waits}:\n", text)


def test_the_waiters_of_all_processes_are_counted(lab):
    target = lab.start("""
        lock = threading.Lock()
        def save():
            with lock: pass
        for threads in (1, 5, 20):
            if os.fork() == 0:
                with lock:
                    for number in range(threads):
                        spawn(f"saver-{number}", save)
                    block()
        ready()
        block()
    """)
    lines = verdict_with(lab, "26 threads wait, each for a lock", "-s", "--pid", target.pid).splitlines()
    assert re.match(r"Processes \d+, \d+, \d+: 26 threads wait, each for a lock held by one of 3 threads, at", lines[0])
    assert lines[1].startswith("  3 threads wait in a sleep, at support.py")


@on("3.9", "3.14")
def test_jobs_on_several_threads(lab):
    target = lab.start("""
        import asyncio
        async def handle(): await asyncio.to_thread(block)
        async def main(): await asyncio.gather(*(handle() for _ in range(4)))
        ready()
        asyncio.run(main())
    """)
    verdict = verdict_with(lab, "4 threads wait in a sleep", "--pid", target.pid)
    assert verdict.startswith("4 tasks wait, each for a job in an executor that one of 4 threads works on, at app.py:4")


def test_waiters_for_one_lock_in_different_functions(lab):
    target = lab.start("""
        lock = threading.Lock()
        lock.acquire()
        for number in range(6):
            exec(f"def step{number}(): lock.acquire()")
            spawn(f"worker-{number}", globals()[f"step{number}"])
        ready()
        sys.stdin.readline()
        spawn("late", step4)
        block()
    """)
    start = "threads wait for a lock whose holder is not known, "
    assert verdict_with(lab, "6 " + start, "--pid", target.pid).startswith(f"6 {start}at 6 different places\n")
    print(file=target.stdin, flush=True)
    assert verdict_with(lab, "7 " + start, "--pid", target.pid).startswith(f"7 {start}2 of them at <string>:1 in step4")


def test_a_verdict_that_is_cut_says_so(lab):
    target = lab.start("""
        for number in range(12):
            lock = threading.Lock()
            lock.acquire()
            exec(f"def step{number}(lock): lock.acquire()")
            spawn(f"worker-{number}", globals()[f"step{number}"], lock)
        report_when_settled()
    """)
    lines = lab.verdict("--pid", target.pid).splitlines()
    assert sum("waits for a lock" in line for line in lines) == 8
    assert lines[8:] == ["There is more below, on 5 threads"]


def test_busy_threads_with_no_code_but_the_standard_librarys(lab):
    target = lab.start("""
        import subprocess
        for number in range(5):
            spawn(f"runner-{number}", subprocess.run, ["sleep", "1000"])
        ready()
        block()
    """)
    verdict_with(lab, "5 threads wait for child processes", "--pid", target.pid)


def test_python_children_that_were_not_read_are_named(lab):
    target = lab.start("""
        import subprocess
        subprocess.Popen(["sleep", "1000"])
        if (child := os.fork()) == 0:
            block()
        report_when_settled(child=child)
    """)
    child = target.truth["child"]
    first, last = lab.verdict("--pid", target.pid).splitlines()
    assert first.startswith("MainThread waits in a sleep")
    assert last == f"Not read: the Python subprocess {child}. Add --subprocesses."
    assert lab.dump(target.pid)["unread_descendants"] == [child]
    for flags in ["-s"], ["--pid", child]:
        assert "Not read" not in lab.verdict("--pid", target.pid, *flags)


@on("3.9", "3.14", "3.14t")
def test_a_lock_whose_holder_runs(lab):
    target = lab.start("""
        lock = threading.Lock()
        def spin():
            with lock:
                spawn("waiter", lock.acquire)
                ready()
                number = 0
                while True:
                    number += 1
        spin()
    """)
    words = "waiter waits for a lock held by MainThread"
    verdict_with(lab, words, "--pid", target.pid)
    for _ in range(20):
        assert re.match(words + r".*\n  MainThread runs, at app.py:(9|10) in spin", lab.verdict("--pid", target.pid))


@on("3.9", "3.14")
def test_a_wait_is_never_put_at_a_line_that_computes(lab):
    target = lab.start("""
        ready()
        while True:
            for _ in range(3000): pass
            time.sleep(0.0001)
    """)
    threads = [lab.dump(target.pid)["threads"][0] for _ in range(100)]
    asleep = [thread for thread in threads if thread["waits_for"] and thread["waits_for"]["kind"] == "sleep"]
    assert all(thread["frames"][-1]["line"] == 6 for thread in asleep)


def test_an_event_loop_that_wakes_often_is_not_blocked(lab):
    target = lab.start("""
        import asyncio
        async def main():
            ready()
            while True: await asyncio.sleep(0.0005)
        asyncio.run(main())
    """)
    assert not any("blocked" in lab.verdict("--pid", target.pid) for _ in range(100))


def test_a_stopped_process(lab):
    target = lab.start("ready(); work()")
    assert "stopped_by" not in lab.dump(target.pid)
    target.send_signal(signal.SIGSTOP)
    wait_for_state(target.pid, "T")
    first, second = lab.verdict("--pid", target.pid).splitlines()
    assert first.startswith("Stopped by a signal") and second.startswith("MainThread waits for SIGCONT, at ")
    assert lab.dump(target.pid)["stopped_by"] == "signal"


def test_a_process_in_a_debugger(lab):
    target = lab.start("ready(); work()")
    lab.spawn("gdb", "-nx", "-q", "-readnever", "-p", target.pid)
    wait_for_state(target.pid, "t")
    assert lab.verdict("--pid", target.pid).startswith("Stopped by a debugger or a tracer")


@pytest.fixture
def freezer():
    """A new cgroup of either version: its list of processes, its switch, and the values for on and off."""
    is_unified = Path("/sys/fs/cgroup/cgroup.procs").exists()
    group = Path("/sys/fs/cgroup", "" if is_unified else "freezer", f"pystack-sample-{os.getpid()}")
    switch, frozen, thawed = ("cgroup.freeze", "1", "0") if is_unified else ("freezer.state", "FROZEN", "THAWED")
    group.mkdir()

    def freeze(pid):
        (group / "cgroup.procs").write_text(str(pid))
        (group / switch).write_text(frozen)

    yield freeze
    (group / switch).write_text(thawed)
    for pid in (group / "cgroup.procs").read_text().split():
        (group.parent / "cgroup.procs").write_text(pid)
    group.rmdir()


@needs_root
def test_a_frozen_process(lab, freezer):
    target = lab.start("ready(); work()")
    freezer(target.pid)
    verdict = verdict_with(lab, "Stopped by its cgroup's freezer", "--pid", target.pid)
    assert verdict.splitlines()[1].startswith("MainThread waits to be thawed")


@on("3.9", "3.14")
def test_a_main_thread_that_has_ended(lab):
    target = lab.start("""
        import ctypes
        spawn("worker", block)
        ready()
        ctypes.CDLL(None).pthread_exit(0)
    """)
    wait_for_state(target.pid, "Z")
    assert lab.verdict("--pid", target.pid).startswith("MainThread has ended, at app.py:6")
    main = named(lab.dump(target.pid)["threads"], "MainThread")
    assert (main["ended"], main["waits_for"]) == (True, None)


def test_a_child_that_has_ended_while_its_pipe_stays_open(lab):
    target = lab.start("""
        import subprocess
        child = subprocess.Popen(["sh", "-c", "sleep 1000 &"], stdout=subprocess.PIPE)
        ready(child=child.pid)
        child.communicate()
    """)
    verdict_with(lab, f"process {target.truth['child']} (sh), which has ended", "--pid", target.pid)


@on("3.9", "3.12", "3.14")
def test_a_worker_that_was_forked_from_a_thread(lab):
    target = lab.start("""
        import multiprocessing
        def supervise():
            worker = multiprocessing.get_context("fork").Process(target=threading.Event().wait)
            worker.start()
            ready(worker=worker.pid)
            block()
        spawn("supervisor", supervise)
        block()
    """)
    worker = target.truth["worker"]
    verdict = verdict_with(lab, "Hung for good", "--pid", worker)
    assert verdict.startswith("Hung for good: MainThread waits for an event, at threading.py:")
    assert all("MainThread" in stack[0] for stack in lab.record("--pid", worker, "-t", "-d", 0.1))
