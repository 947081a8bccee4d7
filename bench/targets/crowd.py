"""usage: crowd.py workers COUNT    forks that many workers, which each wake 20 times a second
crowd.py libraries FOLDER  loads every library in that folder
"""

import ctypes
import os
import sys
import time
from pathlib import Path


def serve() -> None:
    while True:
        time.sleep(0.05)


if sys.argv[1] == "libraries":
    for library in Path(sys.argv[2]).glob("*.so"):
        ctypes.CDLL(str(library))
else:
    for _ in range(int(sys.argv[2])):
        if os.fork() == 0:
            serve()
print(flush=True)
time.sleep(1e6)
