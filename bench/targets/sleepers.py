"""usage: sleepers.py greenlets|tasks COUNT MOVING

COUNT greenlets of gevent or tasks of asyncio sleep in `poll`. MOVING of them wake every millisecond, or as often as the
loop gets to them, and go to sleep at another line.
"""

import asyncio
import importlib
import sys

KIND, COUNT, MOVING = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
NAPS = [0.001] * MOVING + [1e6] * (COUNT - MOVING)


def run_greenlets() -> None:
    gevent = importlib.import_module("gevent")

    def poll(nap: float) -> None:
        while True:
            gevent.sleep(nap)
            gevent.sleep(nap)

    greenlets = [gevent.spawn(poll, nap) for nap in NAPS]
    gevent.spawn(print, "ready", flush=True)
    gevent.joinall(greenlets[:1])


async def run_tasks() -> None:
    async def poll(nap: float) -> None:
        while True:
            await asyncio.sleep(nap)
            await asyncio.sleep(nap)

    tasks = [asyncio.create_task(poll(nap)) for nap in NAPS]
    await asyncio.sleep(0)
    print("ready", flush=True)
    await tasks[0]


if KIND == "greenlets":
    run_greenlets()
else:
    asyncio.run(run_tasks())
