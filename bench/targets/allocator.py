"""usage: allocator.py builds N BATCH   after a line on stdin, builds and drops N records; prints seconds and faults
allocator.py holds N          keeps N objects, in the order of a set, and sleeps"""

import json
import resource
import sys
import time


class Order:
    def __init__(self, number: int) -> None:
        self.note = f"order {number}"


def build(batch: int) -> int:
    rows = [{"id": number, "name": f"row {number}", "tags": [number, number + 1]} for number in range(batch)]
    return len(json.loads(json.dumps(rows)))


def page_faults() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt


if sys.argv[1] == "holds":
    ORDERS = {Order(number) for number in range(int(sys.argv[2]) // 2)}
    print("ready", flush=True)
    time.sleep(1e6)
records, batch = map(int, sys.argv[2:])
build(batch)
print("ready", flush=True)
sys.stdin.readline()
start, earlier_faults = time.perf_counter(), page_faults()
for _ in range(records // batch):
    build(batch)
print(time.perf_counter() - start, page_faults() - earlier_faults, flush=True)
