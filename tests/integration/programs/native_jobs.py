"""usage: JOB=name native_jobs.py. Works in native code for ever."""

import ctypes
import os
import signal
import time

from support import ready


def numpy_job():
    import numpy

    random = numpy.random.default_rng(1)
    matrix = random.random((150, 150))

    def step():
        values = random.normal(size=20_000)
        numpy.sort(values)
        numpy.fft.rfft(values)
        (numpy.exp(values) * values + 1).sum()
        numpy.unique(values.astype(int))
        numpy.apply_along_axis(lambda row: row.max(), 1, matrix)
        if not os.environ.get("WITHOUT_BLAS"):
            numpy.linalg.solve(matrix @ matrix.T, matrix)

    return step


def cython_job():
    import compiled

    return lambda: compiled.descend(8, lambda size: sorted(range(size), key=str))


def ctypes_job():
    """It also passes through the PLT, the vDSO and signal frames."""
    libc = ctypes.CDLL(None)
    pointer = ctypes.POINTER(ctypes.c_int)
    compare = ctypes.CFUNCTYPE(ctypes.c_int, pointer, pointer)(lambda a, b: a[0] - b[0])
    signal.signal(signal.SIGALRM, lambda *_: None)
    signal.setitimer(signal.ITIMER_REAL, 0.0002, 0.0002)

    def step():
        numbers = (ctypes.c_int * 200)(*(n * 7919 % 1000 for n in range(200)))
        libc.qsort(numbers, len(numbers), 4, compare)
        for _ in range(500):
            time.monotonic()

    return step


def main():
    step = globals()[os.environ["JOB"] + "_job"]()
    step()
    ready()
    while True:
        step()


main()
