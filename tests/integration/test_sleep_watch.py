"""The kernel's records of context switches, which spare us the copies of sleeping threads."""

import mmap
import os
import signal
import subprocess
import time
from pathlib import Path

from harness import on, wait_until
from native_lab import without_perf_events

SERVER = """
    def serve():
        while not woken: time.sleep(0.005)
        after()
    def parked(): go.wait(), after()
    def after(): arrived.release(), block()
    def finished(): ready(), block()
    woken, go, arrived = False, threading.Event(), threading.Semaphore(0)
    threads = [spawn("worker", serve if number < 10 else parked) for number in range(int(os.environ["THREADS"]))]
    ready(), sys.stdin.readline()
    woken = True
    go.set()
    for _ in threads: arrived.acquire()
    finished()
"""

PROBE = """
    #include <linux/perf_event.h>
    #include <sys/prctl.h>
    #include <sys/syscall.h>
    #include <unistd.h>
    int main(void) {
      struct perf_event_attr event = {.size = sizeof event, .type = PERF_TYPE_SOFTWARE, .exclude_kernel = 1};
      return prctl(PR_GET_SECCOMP) > 0 || syscall(SYS_perf_event_open, &event, 0, -1, -1, 0) < 0;
    }
"""


def watches(sampler):
    return Path(f"/proc/{sampler.pid}/maps").read_text().count("[perf_event]")


def await_watches(lab, sampler, count):
    """Where the machine allows none, the stacks must be as true."""
    if subprocess.run([lab.compile(PROBE, "probe")], check=False).returncode == 0:
        wait_until(lambda: watches(sampler) >= count)


def assert_all_are_seen_to_wake(lab, target, sampler, threads):
    print(file=target.stdin, flush=True)
    target.stdout.readline()

    def has_seen_the_end():
        sampler.send_signal(signal.SIGUSR1)
        time.sleep(0.05)
        return (lab.folder / "out.folded").exists() and lab.recorded().holding("finished") > 5

    wait_until(has_seen_the_end)
    stacks = lab.recorded()
    assert stacks.holding("after") >= threads * (stacks.holding("finished") - 1)


@on("3.10", "3.14", "3.14t")
def test_watched_threads_are_seen_to_wake_at_once(lab):
    target = lab.start(SERVER, THREADS="40")
    sampler = lab.record_in_background("--pid", target.pid, "-r", 500)
    await_watches(lab, sampler, 30)
    assert_all_are_seen_to_wake(lab, target, sampler, 40)


def test_threads_past_the_limit_of_locked_memory_are_copied(lab):
    most = (2 << 20) // (2 * mmap.PAGESIZE)
    target = lab.start(SERVER, THREADS="600")
    sampler = lab.record_in_background("--pid", target.pid, "-r", 200)
    await_watches(lab, sampler, most if os.geteuid() == 0 else 1)
    assert watches(sampler) <= most
    assert_all_are_seen_to_wake(lab, target, sampler, 600)


def test_a_filter_of_system_calls_does_not_kill_us(lab):
    target = lab.start(SERVER, THREADS="40")
    stacks = lab.record("--pid", target.pid, "-d", 0.5, under=[without_perf_events(lab, "SECCOMP_RET_KILL_PROCESS")])
    assert stacks.holding("parked") == 30 * stacks.holding("<module>") > 0
