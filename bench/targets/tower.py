"""usage: tower.py DEPTH THREADS parked|serving

The main thread computes under DEPTH distinct functions. The other threads wait under 20: for good, or, when serving,
for 50 ms at a time, while the main thread keeps letting go of the GIL. On SIGUSR1 it prints the rounds
that it has computed, and the time.
"""

from __future__ import annotations

import os
import signal
import sys
import threading
import time
from typing import Any, Callable


def under(depth: int, name: str, innermost: Callable[[], None]) -> Callable[[], None]:
    names: dict[str, Any] = {f"{name}_0": innermost}
    exec("\n".join(f"def {name}_{floor + 1}(): {name}_{floor}()" for floor in range(depth)), names)
    outermost: Callable[[], None] = names[f"{name}_{depth}"]
    return outermost


def wait() -> None:
    while True:
        time.sleep(0.05 if SERVING else 1e6)


def compute() -> None:
    signal.signal(signal.SIGUSR1, lambda *_: print(rounds, time.monotonic(), flush=True))
    rounds = 0
    print(flush=True)
    while True:
        rounds += 1
        for _ in range(1000):
            pass
        if SERVING:
            os.stat("/")


SERVING = sys.argv[3] == "serving"
waiter = under(20, "layer", wait)
for _ in range(int(sys.argv[2])):
    threading.Thread(target=waiter, daemon=True).start()
under(int(sys.argv[1]), "floor", compute)()
