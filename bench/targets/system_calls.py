"""Makes a brief system call after each stretch of computing, of about so many microseconds.

Its second line of output is the call's share of the time in the two, from timing each by itself.
"""

import os
import sys
import timeit
from itertools import repeat

steps = 10_000


def compute() -> None:
    for _ in repeat(None, steps):
        pass


def call() -> None:
    os.getpid()


if __name__ == "__main__":
    steps = round(steps * float(sys.argv[1]) / (1e4 * min(timeit.repeat(compute, number=100))))
    computing, calling = (min(timeit.repeat(function, number=1000)) for function in (compute, call))
    print(f"ready\n{calling / (calling + computing)}", flush=True)
    while True:
        compute()
        call()
