"""usage: waiting.py tasks|threads COUNT

That many tasks or threads wait for an event. Beside the threads, the main one reads the clock without a break, and on
SIGUSR1 prints the longest time in which it could not, in milliseconds.
"""

from __future__ import annotations

import asyncio
import signal
import sys
import threading
import time


async def handle(never: asyncio.Event) -> None:
    await never.wait()


async def serve(count: int) -> None:
    never = asyncio.Event()
    everything = asyncio.gather(*(handle(never) for _ in range(count)))
    await asyncio.sleep(0)
    print(flush=True)
    await everything


def wait_under(depth: int) -> None:
    wait_under(depth - 1) if depth else threading.Event().wait()


def watch_clock(count: int) -> None:
    longest = last = 0.0

    def report(*_: object) -> None:
        nonlocal longest, last
        print(1000 * longest, flush=True)
        longest, last = 0.0, time.monotonic()

    for _ in range(count):
        threading.Thread(target=wait_under, args=[20], daemon=True).start()
    signal.signal(signal.SIGUSR1, report)
    print(flush=True)
    last = time.monotonic()
    while True:
        now = time.monotonic()
        longest, last = max(longest, now - last), now


if sys.argv[1] == "tasks":
    asyncio.run(serve(int(sys.argv[2])))
watch_clock(int(sys.argv[2]))
