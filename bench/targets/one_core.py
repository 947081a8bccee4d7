"""usage: one_core.py SECONDS FILE

Three threads compress for that long, without the GIL and on a single core, so that each mostly waits for its turn.
Writes the CPU seconds that the kernel charged them to FILE as JSON.
"""

import json
import os
import sys
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

THREADS = 3


def compress(end: float) -> float:
    start = time.thread_time()
    while time.monotonic() < end:
        zlib.compress(NOISE)
    return time.thread_time() - start


NOISE = os.urandom(200_000)
os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
time.sleep(0.3)  # The sampler attaches.
with ThreadPoolExecutor(THREADS) as pool:
    charged = sum(pool.map(compress, [time.monotonic() + float(sys.argv[1])] * THREADS))
Path(sys.argv[2]).write_text(json.dumps({"compress": charged}))
