"""The main thread spends 60, 30 and 10% of 0.8 s in three functions. Halfway, a thread and a child sleep."""

import os
import time

from support import spawn, work


def large():
    work(0.048)


def medium():
    work(0.024)


def small():
    work(0.008)


def nap():
    time.sleep(0.3)


def child():
    time.sleep(0.3)
    os._exit(0)


for turn in range(10):
    if turn == 5:
        if os.fork() == 0:
            child()
        napper = spawn("napper", nap)
    large()
    medium()
    small()
napper.join()
os.wait()
