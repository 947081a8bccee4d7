"""Churns threads, forks, starts programs, runs tasks and counts signals, and checks each result, until told to end."""

import asyncio
import collections
import signal
import subprocess

from support import os, ready, spawn, sys, threading, time

FAULTS = {signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL}
UNCOUNTED = {signal.SIGKILL, signal.SIGSTOP, signal.SIGCHLD, *FAULTS}
rounds = collections.Counter()
wrong = []
ending = threading.Event()


def triangle(n):
    return n + triangle(n - 1) if n else 0


def in_threads(n):
    results = []
    for thread in [spawn("brief", lambda: results.append(triangle(n))) for _ in range(3)]:
        thread.join()
    return sum(results) / 3


def in_a_fork(n):
    reading, writing = os.pipe()
    if not (child := os.fork()):
        os.write(writing, b"%9d" % triangle(n))
        os._exit(7)
    result = int(os.read(reading, 9))
    os.close(reading)
    os.close(writing)
    return os.waitpid(child, 0)[1] == 7 << 8 and result


def in_a_program(n):
    return int(subprocess.check_output(["sh", "-c", f"exec expr {n} '*' {n + 1} / 2"]))


def in_tasks(n):
    async def part(first):
        await asyncio.sleep(0.001)
        return sum(range(first, n + 1, 8))

    async def whole():
        return sum(await asyncio.gather(*map(part, range(8))))

    return asyncio.run(whole())


def by_itself(n):
    return max(triangle(n) for _ in range(100))


def repeat(job, pause):
    while not (ending.is_set() and rounds[job.__name__]):
        n = 50 + rounds[job.__name__] % 100
        try:
            if (result := job(n)) != n * (n + 1) // 2:
                wrong.append(f"{job.__name__}({n}) gave {result}")
        except Exception as error:
            wrong.append(f"{job.__name__}({n}) raised {error!r}")
        rounds[job.__name__] += 1
        time.sleep(pause)


def count_signals():
    while numbers := os.read(received, 4096):
        signals.update(numbers)


# Python may join two calls of a handler, but writes a byte for each signal.
signals = collections.Counter()
received, wakeup = os.pipe()
os.set_blocking(wakeup, False)
signal.set_wakeup_fd(wakeup)
for number in signal.valid_signals() - UNCOUNTED:
    signal.signal(number, lambda *_: None)
counter = spawn("counter", count_signals)
jobs = {in_threads: 0.002, in_a_fork: 0.02, in_a_program: 0.02, in_tasks: 0.002, by_itself: 0.001}
workers = [spawn(job.__name__, repeat, job, pause) for job, pause in jobs.items()]
ready()
sys.stdin.readline()
ending.set()
for worker in workers:
    worker.join()
signal.set_wakeup_fd(-1)
os.close(wakeup)
counter.join()
ready(wrong=wrong, signals=signals)
