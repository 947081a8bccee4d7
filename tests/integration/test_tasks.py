"""asyncio tasks and greenlets: in a dump, and in a recording."""

import json
import mmap
import random
import re
import struct
import subprocess

import pytest
from harness import ALL, BUILD, SAMPLER, SERVERS, functions_of, name_of, named, on, wait_for_state

SERVE = """
        spawn("reporter", report_when_settled)
        asyncio.run(main())
"""


def names_by_id(process):
    return {task["id"]: task["name"] for task in process["tasks"]}


def graph_of(process):
    names = names_by_id(process)
    return {
        task["name"]: {
            "id": task["id"],
            "frames": [[frame["function"], frame["line"]] for frame in task["frames"]],
            "awaited_by": sorted(names[awaiter] for awaiter in task["awaited_by"]),
        }
        for task in process["tasks"]
    }


@on(*ALL, "3.8.0", "3.10.0", "3.13.0", "3.14.0", SERVERS)
def test_the_graph_is_the_one_that_the_program_built(lab, version):
    target = lab.start("task_graph.py", UVLOOP="yes" * (version == SERVERS))
    process = lab.dump(target.pid)
    # These forget to take this awaiter out of their own records, and we show all that those hold.
    if re.fullmatch(r"3\.14\.[0-4]", process["python"]):
        target.truth["tasks"]["given up"]["awaited_by"] = ["gave_up"]
    assert graph_of(process) == target.truth["tasks"]
    assert {task["thread"] for task in process["tasks"] if task["name"] != "orphan"} == {target.truth["loop_thread"]}
    assert named(process["tasks"], "orphan")["thread"] is None
    assert process["task_deadlocks"] == process["warnings"] == []
    assert not any("error" in task for task in process["tasks"])
    direct = named(process["tasks"], "direct")["waits_for"]
    assert (direct["kind"], direct["held_by_task"]) == ("task", named(process["tasks"], "direct child")["id"])
    assert named(process["tasks"], "completes")["waits_for"]["kind"] == "task"
    assert named(process["tasks"], "gave_up")["waits_for"]["kind"] == "sleep"


@on("3.14", "3.14t", "3.15")
def test_the_graph_holds_all_that_the_interpreters_own_tool_finds(lab):
    target = lab.start("task_graph.py")
    tasks = {task["id"]: task for task in lab.dump(target.pid)["tasks"]}
    table = subprocess.check_output([lab.python, "-m", "asyncio", "ps", str(target.pid)], text=True)
    rows = re.findall(r"^\d+ +(0x\w+) .*?(0x\w+) *$", table, re.MULTILINE | re.DOTALL)
    assert len(rows) > 30
    for task, awaiter in rows:
        assert awaiter in [*tasks[task]["awaited_by"], "0x0"], tasks[task]["name"]
    assert sum(awaiter != "0x0" for _, awaiter in rows) > 10


@on("3.8", "3.11", "3.12", "3.14", "3.14t", "3.15")
def test_a_running_task_has_its_live_stack_and_its_awaiters(lab):
    target = lab.start(
        """
        import asyncio
        def resize(): block()
        async def store(): resize()
        async def upload(): await store()
        async def main(): await asyncio.gather(asyncio.create_task(upload(), name="blocker"))
        """
        + SERVE
    )
    tasks = lab.dump(target.pid)["tasks"]
    blocker = named(tasks, "blocker")
    assert functions_of(blocker) == ["upload", "store", "resize", "block"]
    assert (blocker["state"], blocker["waits_for"], blocker["thread"]) == ("running", None, target.pid)
    assert blocker["awaited_by"] == [named(tasks, "Task-1")["id"]]
    assert "event loop of MainThread is blocked: task blocker waits in a sleep" in lab.verdict("--pid", target.pid)


@on("3.12", "3.14")
def test_an_eager_task_ends_the_frames_of_the_one_that_made_it(lab):
    target = lab.start(
        """
        import asyncio
        async def hasty(): block()
        async def main():
            asyncio.Task(hasty(), name="hasty", loop=asyncio.get_running_loop(), eager_start=True)
        """
        + SERVE
    )
    tasks = lab.dump(target.pid)["tasks"]
    assert functions_of(named(tasks, "hasty")) == ["hasty", "block"]
    assert functions_of(named(tasks, "Task-1")) == ["main"]


@on("3.14", "3.15")
def test_tasks_of_other_interpreters_are_listed(lab):
    target = lab.start("""
        from concurrent import interpreters
        source = "import asyncio\\nasync def inside(): await asyncio.sleep(1e6)\\nasyncio.run(inside())"
        spawn("host", interpreters.create().exec, source)
        report_when_settled()
    """)
    (task,) = lab.dump(target.pid)["tasks"]
    assert (functions_of(task), task["interpreter"]) == (["inside", "sleep"], 1)


@on("3.8", "3.10", "3.11", "3.13", "3.14t", "3.15")
def test_what_tasks_wait_for_and_who_holds_it(lab):
    target = lab.start(
        """
        import asyncio, contextlib
        async def hold(manager):
            async with manager:
                await asyncio.sleep(1e6)
        async def hold_by_hand(lock):
            await lock.acquire()
            await asyncio.sleep(1e6)
        async def wait_on(condition):
            async with condition:
                await condition.wait()
        @contextlib.asynccontextmanager
        async def locked(lock):
            async with lock:
                yield
        async def read(port):
            reader, writer = await asyncio.open_connection("127.0.0.1", port)
            await reader.read()
        async def offload(): await asyncio.get_running_loop().run_in_executor(None, block)
        async def main():
            import socket
            server = socket.create_server(("127.0.0.1", 0))
            lock, wrapped, bare = asyncio.Lock(), asyncio.Lock(), asyncio.Lock()
            pool, condition = asyncio.Semaphore(2), asyncio.Condition()
            jobs = {
                "holder": hold(lock), "waiter": hold(lock),
                "wrapped holder": hold(locked(wrapped)), "wrapped waiter": hold(wrapped),
                "bare holder": hold_by_hand(bare), "bare waiter": hold(bare),
                "user 1": hold(pool), "user 2": hold(pool), "user 3": hold(pool),
                "sleeper": wait_on(condition), "notifier": hold(condition), "late": hold(condition),
                "getter": asyncio.Queue().get(), "watcher": asyncio.Event().wait(),
                "reader": read(server.getsockname()[1]), "offloader": offload(),
            }
            tasks = [asyncio.create_task(job, name=name) for name, job in jobs.items()]
            await asyncio.sleep(1e6)
        """
        + SERVE
    )
    process = lab.dump(target.pid)
    names = names_by_id(process)
    waits = {task["name"]: task["waits_for"] for task in process["tasks"]}
    wanted = {
        "waiter": ("lock", "holder"),
        "wrapped waiter": ("lock", "wrapped holder"),
        "bare waiter": ("lock", None),
        "user 3": ("semaphore", None),
        "sleeper": ("condition", None),
        "late": ("lock", "notifier"),
        "getter": ("queue", None),
        "watcher": ("event", None),
        "reader": ("io", None),
        "offloader": ("future", None),
    }
    assert {name: (waits[name]["kind"], names.get(waits[name]["held_by_task"])) for name in wanted} == wanted
    assert waits["waiter"]["evidence"] == "inferred"
    assert "TCP socket to 127.0.0.1:" in waits["reader"]["detail"]
    assert waits["offloader"]["held_by"] == process["threads"][-1]["tid"]
    (pool,) = process["semaphores"]
    assert pool["object"] == waits["user 3"]["object"]
    assert sorted(names[holder] for holder in pool["holders"]) == ["user 1", "user 2"]
    assert process["task_deadlocks"] == process["deadlocks"] == []


@on("3.9", "3.12", "3.15")
def test_cycles_of_tasks_are_deadlocks_unless_something_can_end_them(lab):
    target = lab.start(
        """
        import asyncio
        tasks = {}
        async def cross(first, second):
            async with first:
                await asyncio.sleep(0)
                async with second:
                    pass
        async def follow(other): await tasks[other]
        async def gather(other): await asyncio.gather(tasks[other], asyncio.sleep(1e6))
        async def timed(other): await asyncio.wait_for(tasks[other], 1e6)
        async def either(other):
            await asyncio.wait([tasks[other], tasks["Task-1"]], return_when=asyncio.FIRST_COMPLETED)
        async def main():
            a, b = asyncio.Lock(), asyncio.Lock()
            jobs = {
                "a": cross(a, b), "b": cross(b, a), "c": follow("d"), "d": gather("c"), "onlooker": follow("c"),
                "e": timed("f"), "f": follow("e"), "g": either("h"), "h": follow("g"),
            }
            tasks.update({name: asyncio.create_task(job, name=name) for name, job in jobs.items()})
            tasks["Task-1"] = asyncio.current_task()
            await asyncio.sleep(1e6)
        """
        + SERVE
    )
    process = lab.dump(target.pid)
    names = names_by_id(process)
    assert sorted(sorted(names[task] for task in cycle) for cycle in process["task_deadlocks"]) == [
        ["a", "b"],
        ["c", "d"],
    ]
    verdict = lab.verdict("--pid", target.pid)
    assert re.match(r"Deadlock: task \w → task \w → task \w\n", verdict)
    assert "async with second:" in verdict
    assert re.search("until a time-out: task [ef] → task [ef]", verdict)


@on("3.9", "3.14")
def test_a_thread_lock_held_across_an_await_deadlocks_the_loop(lab):
    target = lab.start(
        """
        import asyncio
        lock = threading.Lock()
        async def update():
            with lock:
                await asyncio.sleep(0.01)
        async def main():
            await asyncio.gather(*(asyncio.create_task(update(), name=name) for name in ("first", "second")))
        """
        + SERVE
    )
    process = lab.dump(target.pid)
    assert process["deadlocks"] == [[target.pid]]
    assert process["threads"][0]["waits_for"]["held_by_task"] == named(process["tasks"], "first")["id"]
    assert lab.verdict("--pid", target.pid).startswith("Deadlock: MainThread → task first → MainThread")


@on("3.12")
def test_many_tasks_are_all_listed_and_the_text_folds_them(lab):
    target = lab.start(
        """
        import asyncio
        async def leaf(never): await never.wait()
        async def branch(never): await asyncio.gather(leaf(never), leaf(never))
        async def link(count): await (asyncio.create_task(link(count - 1)) if count else asyncio.sleep(1e6))
        async def main():
            never = asyncio.Event()
            branches = [asyncio.create_task(branch(never)) for _ in range(30_000)]
            await asyncio.gather(*(asyncio.sleep(0) for _ in range(10_000)))
            await asyncio.gather(*branches, link(10_000))
        """
        + SERVE
    )
    assert len(lab.dump(target.pid)["tasks"]) == 100_002
    text = lab.run("dump", "--pid", target.pid)[0]
    assert text.count("\n") < 80
    assert "30,000 tasks like this (Task-2, Task-3, Task-4 and 29,997 more), wait, each for 2 tasks" in text
    assert "[9,999 more like this, each awaited by the one before]" in text
    assert "60,000 tasks wait for an event" in text


@on("3.9", "3.12", "3.14", "3.14t")
@pytest.mark.parametrize("flag", ["--blocking", "--nonblocking"])
def test_tasks_that_churn_are_lost_rather_than_torn(lab, flag):
    target = lab.start("""
        import asyncio
        async def red_leaf(): await asyncio.sleep(0)
        async def blue_leaf(): await asyncio.sleep(0.001)
        async def red_job(): await red_leaf()
        async def blue_job(): await blue_leaf()
        async def red():
            while True: await asyncio.create_task(red_job(), name="red_task")
        async def blue():
            while True: await asyncio.gather(*(asyncio.create_task(blue_job(), name="blue_task") for _ in range(3)))
        async def main():
            ready()
            await asyncio.gather(*(colour() for colour in [red, blue] * 5))
        asyncio.run(main())
    """)
    stacks = lab.record("--pid", target.pid, "--tasks", "-d", 0.4, flag)
    assert min(stacks.holding("red"), stacks.holding("blue_leaf")) > 0

    def is_torn(stack):
        mixes = len(set(re.findall(r"\b(red|blue)(?:\b|_)", " ".join(map(name_of, stack))))) > 1
        # A task that has not begun may have no awaiter yet.
        is_rootless = (
            "sleep" in map(name_of, stack) and stack[0] != "<unknown awaiters>" and name_of(stack[1]) != "main"
        )
        return mixes or is_rootless

    # A loop that comes full circle between two reads leaves no trace of having moved.
    torn = {stack: samples for stack, samples in stacks.items() if is_torn(stack)}
    assert sum(torn.values()) <= 2 + stacks.total() / 1000, torn


@on("3.9", "3.12", "3.14t")
def test_no_task_loses_its_awaiter_to_a_callback_that_was_freed_for_a_moment(lab):
    target = lab.start("""
        import asyncio, functools
        def child(name): return asyncio.create_task(asyncio.sleep(1e6), name=name)
        async def plain(): await child("a")
        async def gather(): await asyncio.gather(child("b"), child("c"))
        async def wait(): await asyncio.wait([child("d"), child("e")])
        async def wait_for(): await asyncio.wait_for(child("f"), 1e6)
        async def shield(): await asyncio.shield(child("g"))
        async def group():
            if sys.version_info < (3, 11): return await child("h")
            async with asyncio.TaskGroup() as tasks: tasks.create_task(asyncio.sleep(1e6), name="h")

        def collect(item, found):
            if id(item) in found or isinstance(item, asyncio.Task): return
            if isinstance(item, asyncio.Future): parts = [callback for callback, _ in item._callbacks or ()]
            elif isinstance(item, functools.partial): parts = [item.args]
            elif isinstance(item, tuple): parts = item
            elif type(item).__name__ == "TaskGroup": parts = []
            elif type(item).__name__ == "function": parts = [item.__closure__]
            elif type(item).__name__ == "cell": parts = [item.cell_contents]
            elif callable(item) or type(item).__name__ == "TaskWakeupMethWrapper":
                parts = [getattr(item, "__self__", None)]
            else: return
            found[id(item)] = item.__sizeof__()
            for part in parts: collect(part, found)

        async def main():
            jobs = plain, gather, wait, wait_for, shield, group
            parents = [asyncio.create_task(job(), name=job.__name__) for job in jobs]
            await asyncio.sleep(0.05)
            found = {}
            for task in asyncio.all_tasks():
                for callback, _ in task._callbacks or (): collect(callback, found)
            words = [word for start, size in found.items() for word in range(start, start + size, 8)]
            spawn("reporter", lambda: report_when_settled(words=words))
            await asyncio.Event().wait()
        asyncio.run(main())
    """)
    words = target.truth["words"]
    assert len(words) > 100
    printed = subprocess.check_output(
        [BUILD / "misread_tasks", str(target.pid)], input=" ".join(map(str, words)), text=True
    )
    truth = "a<plain b<gather c<gather d<wait e<wait f<wait_for g<shield h<group"
    assert printed.splitlines() == [truth] * len(words)


@on("3.9", "3.12")
def test_a_set_of_tasks_that_is_being_resized_gives_no_task_without_its_awaiter(lab):
    """The set is made to look as it does when its new table has all entries but the parent's."""
    target = lab.start("""
        import asyncio, ctypes, weakref
        async def child():
            tasks = (getattr(asyncio.tasks, "_scheduled_tasks", None) or asyncio.tasks._all_tasks).data
            mask, table = (ctypes.c_size_t * 6).from_address(id(tasks))[4:]
            (reference,) = (item for item in tasks if item() is parent)
            words = (ctypes.c_size_t * (2 * mask + 2)).from_address(table)
            words[list(words).index(id(reference))] = 0
            asyncio.get_running_loop().call_soon(ready)
            await asyncio.sleep(1e6)
        async def main():
            global parent
            parent = asyncio.current_task()
            await asyncio.gather(child())
        asyncio.run(main())
    """)
    stacks = lab.record("--pid", target.pid, "--tasks", "-d", 0.2)
    assert not stacks.holding("child")
    assert "of tasks lost" in stacks.summary
    assert "tasks may be missing" in lab.dump(target.pid)["warnings"][0]


@on("3.8", "3.12", "3.15")
def test_a_recording_puts_tasks_under_those_that_await_them(lab):
    target = lab.start("""
        import asyncio
        async def fetch(): await asyncio.sleep(1e6)
        async def crunch():
            await asyncio.sleep(0.01)
            ready()
            work()
        async def main():
            await asyncio.gather(fetch(), fetch(), fetch(), asyncio.create_task(crunch(), name="cruncher"))
        asyncio.run(main())
    """)
    stacks = lab.record("--pid", target.pid, "--tasks", "-d", 0.3)
    paths = {tuple(map(name_of, stack[:5])) for stack in stacks if "ready" not in map(name_of, stack)}
    assert paths == {("task", "main", "task", "fetch", "sleep"), ("task", "main", "task cruncher", "crunch", "work")}
    assert stacks.holding("fetch") == 3 * stacks.holding("crunch") > 0
    running = lab.record("--pid", target.pid, "--tasks", "--mode", "cpu", "-d", 0.1)
    assert running.total() == running.holding("work") > 0


def test_a_recording_finds_asyncio_once_it_is_imported(lab):
    script = lab.script("""
        time.sleep(0.1)
        import asyncio
        async def late(): await asyncio.sleep(0.2)
        asyncio.run(late())
    """)
    assert lab.record("--tasks", "--", lab.python, script).holding("late") > 20
    assert (
        "no asyncio task or greenlet was seen"
        in lab.record("--tasks", "--", lab.python, lab.script("work(0.1)")).summary
    )


@on("3.9+greenlet", "3.11+greenlet=3.0.3", "3.12+greenlet", "3.14+greenlet")
def test_suspended_greenlets_have_the_frames_that_they_report(lab):
    target = lab.start("""
        import gc, greenlet
        home = greenlet.getcurrent()
        class Job:
            def __init__(self, depth): descend(depth)
        def descend(depth): return sorted([0], key=lambda _: Job(depth - 1)) if depth else home.switch()
        greenlets = [greenlet.greenlet(descend) for _ in range(4)]
        for depth, one in enumerate(greenlets[:3]):
            one.switch(depth * 30)
            gc.freeze() if depth == 0 else None
        greenlet.greenlet(int).switch()
        ready(greenlets={hex(id(one)): stack_of(one.gr_frame) for one in greenlets[:3]})
        block()
    """)
    tasks = lab.dump(target.pid)["tasks"]
    seen = {
        task["id"]: [[frame["function"], frame["file"], frame["line"]] for frame in task["frames"]] for task in tasks
    }
    assert seen == target.truth["greenlets"]
    assert {task["kind"] for task in tasks} == {"greenlet"}
    assert not any("error" in task for task in tasks)
    assert lab.record("--pid", target.pid, "--tasks", "-d", 0.1).holding("descend") > 0


def test_the_library_gives_all_tasks_and_the_running_one_with_its_awaiters(lab):
    target = lab.start("""
        import asyncio
        async def upload():
            ready(ids={task.get_name(): id(task) for task in asyncio.all_tasks()})
            block()
        async def handle(): await asyncio.create_task(upload(), name="upload")
        async def main():
            idle = asyncio.create_task(asyncio.sleep(1e6), name="idle")
            await asyncio.create_task(handle(), name="handle")
        asyncio.run(main())
    """)
    wait_for_state(target.pid, "S")
    ids = target.truth["ids"]
    rest = {
        "Task-1": "main",
        "idle": "sleep",
        "handle": f"handle {ids['Task-1']}",
        "upload": f"upload block {ids['handle']}",
    }
    line = {name: f"{name} {ids[name]} {target.pid} {rest[name]}" for name in ids}
    assert lab.spawn(BUILD / "print_tasks", target.pid).communicate()[0].splitlines() == [
        *(f"task {line[name]}" for name in rest),
        f"running {line['upload']}",
        f"awaiter {line['handle']}",
        f"awaiter {line['Task-1']}",
    ]


@on("3.9", "3.14")
def test_a_damaged_task_costs_no_other(lab):
    target = lab.start(
        """
        import asyncio, ctypes, gc
        async def idle(): await asyncio.sleep(1e6)
        async def main():
            gc.disable()
            tasks = [asyncio.create_task(idle(), name=name) for name in ("sound", "wild", "circular")]
            await asyncio.sleep(0)
            def replace(holder, old, new):
                words = (ctypes.c_size_t * (holder.__sizeof__() // 8)).from_address(id(holder))
                words[[word & ~3 for word in words].index(id(old))] = new
            replace(tasks[1], tasks[1].get_coro(), 0x10000)
            outer = tasks[2].get_coro()
            replace(outer.cr_frame if sys.version_info < (3, 11) else outer, outer.cr_await, id(outer))
            await idle()
        """
        + SERVE
    )
    tasks = lab.dump(target.pid)["tasks"]
    assert {task["name"] for task in tasks if "error" in task} == {"wild", "circular"}
    assert functions_of(named(tasks, "sound")) == ["idle", "sleep"]


@on("3.9", "3.14")
def test_any_damage_to_the_objects_of_a_core_gives_a_report_or_a_refusal(lab):
    target = lab.start("task_graph.py")
    subprocess.run(["gcore", "-o", "core", str(target.pid)], cwd=lab.folder, check=True, capture_output=True)
    path = lab.folder / f"core.{target.pid}"
    assert graph_of(json.loads(lab.run("dump", "-j", "-c", path)[0])["processes"][0]) == target.truth["tasks"]
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as core:
        # A word that points to a task lies among the objects that a dump reads.
        ids = [int(task["id"], 16) for task in target.truth["tasks"].values()]
        pointers = b"|".join(re.escape(struct.pack("Q", one)) for one in ids)
        places = [match.start() for match in re.finditer(pointers, core)]
        seeded = random.Random(4)
        for _ in range(12):
            for place in seeded.sample(places, 20):
                at, source = (start + 8 * seeded.randrange(-24, 24) for start in (place, seeded.choice(places)))
                core[at : at + 8] = seeded.choice([core[source : source + 8], seeded.randbytes(8), bytes(8)])
            sampler = lab.spawn(SAMPLER, "dump", "--locals", "-c", path)
            sampler.communicate(timeout=30)
            assert sampler.returncode in (0, 5)


@on("3.11", "3.14")
def test_only_a_time_out_that_is_yet_to_cancel_a_cycle_excuses_it(lab):
    target = lab.start(
        """
        import asyncio
        async def cross(first, second):
            async with first:
                await asyncio.sleep(0)
                async with second:
                    pass
        def pair(name):
            a, b = asyncio.Lock(), asyncio.Lock()
            return asyncio.gather(*(asyncio.create_task(cross(*locks), name=name) for locks in [(a, b), (b, a)]))
        async def under_timeout():
            async with asyncio.timeout(1e6): await pair("under a time-out")
        async def shielded():
            async with asyncio.timeout(1e6): await asyncio.shield(pair("shielded"))
        async def clean_up_for_ever():
            try: await asyncio.sleep(1e6)
            finally: await pair("expired")
        async def main():
            await asyncio.gather(under_timeout(), shielded(), asyncio.wait_for(pair("waited for"), 1e6),
                                 asyncio.wait_for(clean_up_for_ever(), 0.001))
        """
        + SERVE
    )
    process = lab.dump(target.pid)
    names = names_by_id(process)
    assert sorted(names[cycle[0]] for cycle in process["task_deadlocks"]) == ["expired", "shielded"]


@on("3.9", "3.14")
def test_a_forked_worker_does_not_own_the_tasks_of_its_parent(lab):
    target = lab.start("""
        import asyncio, multiprocessing
        async def main():
            other = asyncio.create_task(asyncio.sleep(1e6))
            multiprocessing.get_context("fork").Process(target=report_when_settled).start()
            await other
        asyncio.run(main())
    """)
    worker = target.truth["pid"]
    assert lab.dump(worker)["tasks"] == []
    assert lab.verdict("--pid", worker).startswith("MainThread waits in a sleep, at support.py")
    assert "Stalls: 0" in lab.record("--pid", worker, "--stalls", "20ms", "-d", 0.1).summary


def test_a_reentrant_lock_is_held_by_the_task_that_took_it(lab):
    target = lab.start(
        """
        import asyncio
        lock = threading.RLock()
        async def main():
            with lock:
                await asyncio.to_thread(lock.acquire)
        """
        + SERVE
    )
    assert lab.verdict("--pid", target.pid).startswith("Deadlock: asyncio_0 → task Task-1 → asyncio_0")


@on(SERVERS)
def test_the_locks_threads_and_time_outs_of_anyio_are_understood(lab):
    target = lab.start(
        """
        import anyio, asyncio
        lock = anyio.Lock()
        async def handle():
            async with lock:
                await anyio.to_thread.run_sync(block)
        async def main():
            with anyio.fail_after(1e6):
                async with anyio.create_task_group() as group:
                    for name in "abc":
                        group.start_soon(handle, name=name)
        """
        + SERVE
    )
    lines = lab.verdict("--pid", target.pid).splitlines()
    assert lines[0].startswith("2 tasks wait for a lock held by task a (with a time-out)")
    assert lines[1].startswith("  task a waits for a job that AnyIO worker thread works on")


def test_a_loop_that_nobody_runs_is_the_verdict(lab):
    target = lab.start("""
        import asyncio
        loop = asyncio.new_event_loop()
        task = loop.create_task(asyncio.sleep(0), name="forgotten")
        report_when_settled()
    """)
    assert lab.verdict("--pid", target.pid).startswith("No thread runs the event loop of task forgotten")
