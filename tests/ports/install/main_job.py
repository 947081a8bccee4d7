"""Has a pystack-sample record and dump the Python that runs this file, and compares with Python's own account.

usage: main_job.py COMMAND...

It needs only the standard library and runs on every system, so that any package can be tried where it is installed.
"""

import json
import subprocess
import sys

# The worker reports its own stack on the very line on which it then blocks.
BLOCKED = """
import asyncio, json, os, sys, threading, traceback

def reported():
    stack = [[frame.f_code.co_name, line] for frame, line in traceback.walk_stack(sys._getframe(1))]
    print(json.dumps({"pid": os.getpid(), "tid": threading.get_native_id(), "stack": stack[::-1]}), flush=True)
    return 1

def wait_for_input():
    os.read(0, reported())

async def child():
    await asyncio.Future()

async def parent():
    await asyncio.create_task(child(), name="child")

async def main():
    task = asyncio.create_task(parent(), name="parent")
    await asyncio.sleep(0)
    await asyncio.sleep(0)
    wait_for_input()
    task.cancel()

asyncio.run(main())
"""
BUSY = """
import time

def inner():
    end = time.monotonic() + 2
    while time.monotonic() < end:
        pass

def outer():
    inner()

outer()
"""


def run(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, encoding="utf-8", timeout=120).stdout


def bare(function):
    return function.rpartition(".")[2]


def recorded(sampler, *arguments):
    """The stacks, each as a list of [name, line]."""
    stacks = [line.rpartition(" ")[0].split(";") for line in run(*sampler, "-o", "-", *arguments).splitlines()]
    parts = [[frame.rstrip(")").partition(" (") for frame in stack] for stack in stacks]
    return [[[bare(name), place.rpartition(":")[2]] for name, _, place in stack] for stack in parts]


def check_attaching(*sampler):
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", BLOCKED], stdin=pipe, stdout=pipe) as target:
        truth = json.loads(target.stdout.readline())
        pid = str(truth["pid"])

        def dump(*flags):
            (process,) = json.loads(run(*sampler, "dump", "--json", "--pid", pid, *flags))["processes"]
            (thread,) = (thread for thread in process["threads"] if thread["tid"] == truth["tid"])
            stack = [
                [bare(frame["function"]), frame["line"]] for frame in thread["frames"] if frame["kind"] == "python"
            ]
            return process, thread, stack

        # At first it may still be returning from its report.
        assert any(dump()[2] == truth["stack"] for _ in range(50)), (dump()[2], truth)
        expected = [[name, str(line)] for name, line in truth["stack"]]
        stacks = recorded(sampler, "--pid", pid, "--duration", "1")
        assert stacks == [expected], (stacks, expected)

        process, thread, stack = dump("--native")
        assert stack == truth["stack"], (stack, truth)
        assert thread["frames"][-1]["kind"] == "native", thread
        tasks = {task["name"]: task for task in process["tasks"]}
        assert tasks["child"]["awaited_by"] == [tasks["parent"]["id"]], tasks


def check_launching(*sampler):
    names = [[name for name, _ in stack] for stack in recorded(sampler, "--", sys.executable, "-c", BUSY)]
    assert ["<module>", "outer", "inner"] in names, names


if __name__ == "__main__":
    check_attaching(*sys.argv[1:])
    check_launching(*sys.argv[1:])
    print("the stacks are those of the interpreter")
