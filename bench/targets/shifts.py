"""Works in shifts of a few hundred microseconds: some easy to read, some not. Prints their true shares on SIGTERM."""

from __future__ import annotations

import json
import random
import signal
import sys
import time
from typing import Iterator


def looping(size: int) -> None:
    for _ in range(size * 20):
        pass


def branch(levels: int) -> int:
    return branch(levels - 1) + branch(levels - 1) if levels else 1


def calling(size: int) -> None:
    for _ in range(size // 16):
        branch(6)


def relay(levels: int, size: int) -> Iterator[int]:
    yield from relay(levels - 1, size) if levels else range(size)


def yielding(size: int) -> None:
    max(relay(2, size * 3))


def finish(*_: object) -> None:
    print(json.dumps({name: spent / sum(seconds.values()) for name, spent in seconds.items()}))
    sys.exit()


seconds = dict.fromkeys(["looping", "calling", "yielding"], 0.0)
signal.signal(signal.SIGTERM, finish)
print(flush=True)
while True:
    for shift in (looping, calling, yielding):
        size, start = random.randint(400, 1600), time.perf_counter()
        shift(size)
        seconds[shift.__name__] += time.perf_counter() - start
