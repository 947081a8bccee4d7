"""usage: fleet.py workers COUNT  forks that many workers of four threads, which each serve two brief requests a second
fleet.py restarts COUNT the same, but each second the oldest worker retires, and a new one starts
fleet.py forks FILE     for 3 s, forks batches of 20 children that live for 20 ms, and writes their number to the file
"""

import os
import random
import sys
import threading
import time
from pathlib import Path


def park() -> None:
    time.sleep(1e6)


def serve() -> None:
    while True:
        time.sleep(random.random())
        sum(range(5000))


def fork_worker(seconds: float = 1e6) -> None:
    if os.fork() != 0:
        return
    for work in (park, park, serve):
        threading.Thread(target=work).start()
    end = time.monotonic() + seconds
    while (left := end - time.monotonic()) > 0:
        time.sleep(min(2, left))
    os._exit(0)


def child() -> None:
    time.sleep(0.02)


def fork_child() -> int:
    pid = os.fork()
    if pid == 0:
        child()
        os._exit(0)
    return pid


if sys.argv[1] == "workers":
    for _ in range(int(sys.argv[2])):
        fork_worker()
    time.sleep(0.5)
    print(flush=True)
    park()
elif sys.argv[1] == "restarts":
    for number in range(int(sys.argv[2])):
        fork_worker(number + 1)
    print(flush=True)
    while os.wait():
        fork_worker(int(sys.argv[2]))
else:
    born, end = 0, time.monotonic() + 3
    while time.monotonic() < end:
        born += len([os.waitpid(pid, 0) for pid in [fork_child() for _ in range(20)]])
    Path(sys.argv[2]).write_text(str(born))
