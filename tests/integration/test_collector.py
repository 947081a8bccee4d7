"""`<GC>` is on the thread that collects, at the place where it does, for as long as the program's own clock says."""

import json
import textwrap

import pytest
from harness import ALL, functions_of, name_of, named, on

ENDS = ("3.8", "3.11", "3.12", "3.14", "3.14t", "3.15")

# Each makes garbage whose collection calls `action` from a function named `callee`.
CALLEES = {
    "finalizer": """
        class Cycle:
            def callee(self): action()
            __del__ = callee
        def litter():
            cycle = Cycle()
            cycle.self = cycle
    """,
    "generator": """
        def callee(box):
            try: yield
            finally: action()
        def litter():
            box = []
            box.append(callee(box))
            next(box[0])
    """,
    "weak reference": """
        import weakref
        class Cycle: pass
        def callee(*_): action()
        references = []
        def litter():
            cycle = Cycle()
            cycle.self = cycle
            references.append(weakref.ref(cycle, callee))
    """,
    "callback": """
        class Watcher:
            def callee(self, phase, _): action()
        def litter(): gc.callbacks.append(Watcher().callee)
    """,
}

# `announce` reports the seconds that collections took, and those since `begin`.
CLOCK = """
import gc
gc.disable()
heap = [[n] for n in range(200_000)]
marks = []
gc.callbacks.append(lambda *_: marks.append(time.perf_counter()))
def announce(begin):
    ready(collecting=sum(marks[1::2]) - sum(marks[0::2]), all=time.perf_counter() - begin)
    os._exit(0)
"""


def program(*parts):
    return "\n".join(map(textwrap.dedent, parts))


def names(stack):
    return list(map(name_of, stack))


def count(stacks, *functions):
    return sum(samples for stack, samples in stacks.items() if set(functions) <= set(names(stack)))


def record_with_truth(lab, source, *flags):
    out, _ = lab.run("-o", "out.folded", *flags, "--", lab.python, lab.script(source))
    return lab.recorded(), json.loads(out)


@on(*ALL)
def test_the_share_of_the_collector_is_that_of_the_programs_clock(lab):
    source = """
        def allocate(): return [[n] for n in range(100_000)]
        def collect(): gc.collect()
        def job():
            gc.enable()
            begin = time.perf_counter()
            while time.perf_counter() < begin + 1:
                allocate()
                collect()
                work(0.03)
            announce(begin)
        job()
    """
    stacks, truth = record_with_truth(lab, program(CLOCK, source))
    share = count(stacks, "job", "<GC>") / count(stacks, "job")
    assert share == pytest.approx(truth["collecting"] / truth["all"], abs=0.1)
    assert count(stacks, "allocate", "<GC>") > 0
    assert count(stacks, "collect", "<GC>") > 0.9 * count(stacks, "collect")
    assert count(stacks, "work", "<GC>") <= 0.02 * count(stacks, "work")


@on(*ENDS)
def test_only_the_thread_that_collects_is_marked(lab):
    source = """
        def collect():
            begin = time.perf_counter()
            while time.perf_counter() < begin + 1:
                gc.collect()
                time.sleep(0.01)
            announce(begin)
        spawn("bystander", work)
        collect()
    """
    stacks, truth = record_with_truth(lab, program(CLOCK, source))
    share = count(stacks, "collect", "<GC>") / count(stacks, "collect")
    assert share == pytest.approx(truth["collecting"] / truth["all"], abs=0.12)
    assert count(stacks, "work", "<GC>") <= 0.02 * count(stacks, "work")


@on(*ENDS)
@pytest.mark.parametrize("kind", CALLEES)
def test_what_the_collector_calls_is_above_it_while_others_run(lab, kind):
    source = """
        import gc
        gc.disable()
        entered = threading.Event()
        def action(): entered.set(); block()
        def collect(): litter(); gc.collect()
        class Plain:
            def __del__(self): block()
        spawn("in a plain finalizer", lambda: Plain() and None)
        spawn("collector", collect)
        entered.wait()
        settle()
        ready()
        work()
    """
    target = lab.start(program(CALLEES[kind], source))
    expected = ["collect", "<GC>", "callee", "action", "block"]
    threads = lab.dump(target.pid)["threads"]
    assert functions_of(named(threads, "collector"))[-5:] == expected
    assert [thread["name"] for thread in threads if "<GC>" in functions_of(thread)] == ["collector"]
    stacks = lab.record("--pid", target.pid, "-d", "0.2")
    assert {tuple(names(stack)[-5:]) for stack in stacks if "<GC>" in stack} == {tuple(expected)}
    assert stacks.holding("<GC>") == stacks.holding("collect") > 0


@on(*ENDS)
@pytest.mark.parametrize("kind", ["finalizer", "weak reference"])
def test_brief_callees_are_above_the_collector(lab, kind):
    source = """
        import gc
        gc.disable()
        def action(): sum(range(20))
        end = time.time() + 0.7
        while time.time() < end:
            for _ in range(10_000): litter()
            gc.collect()
        os._exit(0)
    """
    stacks = lab.record("--", lab.python, lab.script(program(CALLEES[kind], source)))
    placed = sum(samples for stack, samples in stacks.items() if names(stack)[1:3] == ["<GC>", "callee"])
    assert placed > 0.9 * stacks.holding("callee") > 0


@on(*ENDS)
def test_a_collection_within_a_plain_finalizer_is_above_that(lab):
    source = """
        class Plain:
            def __del__(self):
                for _ in range(20): gc.collect()
        Plain()
        announce(0)
    """
    stacks, _ = record_with_truth(lab, program(CLOCK, source))
    marked = [stack for stack in stacks if {"<GC>", "__del__"} <= set(names(stack))]
    assert {tuple(names(stack)[:3]) for stack in marked} == {("<module>", "__del__", "<GC>")}


@on("3.9", "3.12")
def test_a_flag_that_a_fork_left_set_marks_nothing(lab):
    source = """
        import gc
        entered = threading.Event()
        def action(): entered.set(); block()
        spawn("collector", lambda: (litter(), gc.collect()))
        entered.wait()
        if os.fork() == 0:
            ready()
            while True: work(0.001)
        block()
    """
    target = lab.start(program(CALLEES["finalizer"], source), PYTHONWARNINGS="ignore")
    stacks = lab.record("--pid", target.truth["pid"], "-d", "0.5")
    assert stacks.holding("<GC>") <= 0.05 * stacks.holding("work")


@on("3.9", "3.12", "3.14t", "3.15")
@pytest.mark.parametrize("flag", ["--native", "--blocking", "--tasks"])
def test_every_kind_of_recording_has_the_marker(lab, flag):
    source = """
        import asyncio
        async def collect():
            ready()
            while True: gc.collect()
        asyncio.run(collect())
    """
    target = lab.start(program(CLOCK, source))
    stacks = lab.record("--pid", target.pid, "-d", "0.5", "-r", 200, flag)
    assert count(stacks, "collect", "<GC>") > 0.9 * stacks.holding("collect") > 0
    assert all(names(stack)[stack.index("<GC>") - 1] == "collect" for stack in stacks if "<GC>" in stack)
