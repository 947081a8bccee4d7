"""usage: waiting.py tasks|requests|threads COUNT

That many tasks or threads wait for an event. Requests are tasks with variables of their own. Beside the threads, the
main one reads the clock without a break, and on SIGUSR1 prints the longest time in which it could not, in milliseconds.
"""

from __future__ import annotations

import asyncio
import signal
import sys
import threading
import time


async def handle(never: asyncio.Event) -> None:
    await never.wait()


class Request:
    def __init__(self, number: int) -> None:
        self.path = f"/orders/{number}"
        self.headers = {"Host": "shop.example", "Authorization": f"Bearer {number:020}"}


async def fetch(request: Request, query: str, never: asyncio.Event) -> None:
    await never.wait()


async def answer(number: int, never: asyncio.Event) -> None:
    request = Request(number)
    await fetch(request, f"select * from orders where id = {number}", never)


async def serve(count: int, are_requests: bool) -> None:
    never = asyncio.Event()
    everything = asyncio.gather(*(answer(number, never) if are_requests else handle(never) for number in range(count)))
    await asyncio.sleep(0)
    print(flush=True)
    await everything


def wait_under(depth: int) -> None:
    wait_under(depth - 1) if depth else threading.Event().wait()


def watch_clock(count: int) -> None:
    for _ in range(count):
        threading.Thread(target=wait_under, args=[20], daemon=True).start()
    asked: list[object] = []
    signal.signal(signal.SIGUSR1, lambda *_: asked.append(True))
    print(flush=True)
    while True:
        longest, last = 0.0, time.monotonic()
        while not asked:
            now = time.monotonic()
            longest, last = max(longest, now - last), now
        asked.clear()
        print(1000 * longest, flush=True)


if sys.argv[1] != "threads":
    asyncio.run(serve(int(sys.argv[2]), sys.argv[1] == "requests"))
watch_clock(int(sys.argv[2]))
