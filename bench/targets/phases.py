"""usage: phases.py SECONDS FILE

Computes for that long by itself, and as long again beside ten busy processes for each core, which keep a sampler from
running on time. Writes the true seconds of both phases to FILE as JSON.
"""

import json
import os
import sys
import time
from pathlib import Path


def compute_until(end: float) -> None:
    while time.monotonic() < end:
        pass


def quiet(end: float) -> None:
    compute_until(end)


def contended(end: float) -> None:
    rivals = 10 * len(os.sched_getaffinity(0))
    for _ in range(rivals):
        if os.fork() == 0:
            compute_until(end)
            os._exit(0)
    compute_until(end)
    for _ in range(rivals):
        os.wait()


time.sleep(0.3)  # The sampler attaches.
seconds = {}
for phase in (quiet, contended):
    start = time.monotonic()
    phase(start + float(sys.argv[1]))
    seconds[phase.__name__] = time.monotonic() - start
Path(sys.argv[2]).write_text(json.dumps(seconds))
