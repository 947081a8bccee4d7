"""Does what a pause would harm, until it gets a line. Then it prints how often that happened."""

import ctypes
import errno
import json
import os
import select
import subprocess
import sys

from support import ready, spawn

counts = {"writes": 0, "cut": 0, "waits": 0, "interrupted": 0}


def write_blocks():
    reader = subprocess.Popen(["wc", "-c"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
    block = b"x" * 1_000_000
    while True:
        for _ in range(100):
            os.write(reader.stdin.fileno(), b"log line\n")
        counts["cut"] += os.write(reader.stdin.fileno(), block) != len(block)
        counts["writes"] += 1


def wait_in_c(library):
    """Python's own `epoll` would hide EINTR by trying again."""
    poller, events = select.epoll(), ctypes.create_string_buffer(64)
    while True:
        failed = library.epoll_wait(poller.fileno(), events, 1, 1) < 0
        counts["interrupted"] += failed and ctypes.get_errno() == errno.EINTR
        counts["waits"] += 1


spawn("writer", write_blocks)
spawn("waiter", wait_in_c, ctypes.CDLL(None, use_errno=True))
spawn("waiter with the GIL", wait_in_c, ctypes.PyDLL(None, use_errno=True))
while not counts["writes"]:
    select.select([], [], [], 0.01)
ready()
sys.stdin.readline()
print(json.dumps(counts), flush=True)
os._exit(0)
