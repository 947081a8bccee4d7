"""Calls and generators' steps that are over sooner than an unpaused thread can be read."""

import itertools

import pytest
from harness import ALL, PROGRAMS, name_of, on

pytestmark = pytest.mark.alone


def is_possible(stack, calls, source):
    def can_call(caller, callee):
        number = int(caller.rpartition(":")[2][:-1])  # 0 says that the line is not known.
        texts = [text for *names, text in calls if names == [name_of(caller), name_of(callee)]]
        return any(number == 0 or text in source[number - 1] for text in texts)

    frames = [frame for frame in stack if frame != "<GC>"]
    return name_of(frames[0]) == "<module>" and all(itertools.starmap(can_call, itertools.pairwise(frames)))


@on(*ALL)
@pytest.mark.parametrize("flag", ["--nonblocking", "--blocking"])
def test_restless_code_gives_only_stacks_that_it_has(lab, flag):
    target = lab.start("restless.py")
    stacks = lab.record("--pid", target.pid, "-d", 1, "-r", 5000, flag)
    source = (PROGRAMS / "restless.py").read_text().splitlines()
    wrong = {stack: n for stack, n in stacks.items() if not is_possible(stack, target.truth["calls"], source)}
    # A thread that loses its CPU while it links a frame in stays so for a whole time slice. Such stacks are marked.
    marked = stacks.holding("<unreadable frames>")
    assert marked <= 0.05 * stacks.total()
    assert sum(wrong.values()) - marked <= 0.005 * stacks.total(), wrong
    assert all(stacks.holding(name) for name in ("left", "right", "rank"))


@on("3.11")
def test_a_call_of_c_is_not_learnt_as_the_resumer_of_the_next_loop_s_generator(lab):
    """The first few sightings decide, so it takes many recordings to show."""
    target = lab.start("restless.py")
    source = (PROGRAMS / "restless.py").read_text().splitlines()
    wrong = 0
    for _ in range(40):
        stacks = lab.record("--pid", target.pid, "-d", "50ms", "-r", 8000)
        inside = {stack: n for stack, n in stacks.items() if "doubled" in map(name_of, stack)}
        wrong += sum(n for stack, n in inside.items() if not is_possible(stack, target.truth["calls"], source))
    assert wrong <= 10


@on("3.8", "3.9", "3.10", "3.12")
def test_brief_calls_get_the_shares_that_the_program_timed(lab):
    target = lab.start("""
        class Cell:
            def __init__(self, number): self.number = limit(number)
            @property
            def doubled(self): return limit(self.number) * 2
        def limit(number): return number if number < 9 else 9
        def refuse(): raise LookupError
        def construct(): return Cell(3).doubled
        def forgive():
            try: refuse()
            except LookupError: pass
        def choose(): return max((1, 2, 3), key=limit)
        def cost(job):
            start = time.thread_time()
            for _ in range(2000): job()
            return time.thread_time() - start
        rounds = [[cost(job) for job in (construct, forgive, choose)] for _ in range(15)]
        ready(costs=[min(times) for times in zip(*rounds)])
        while True:
            construct()
            forgive()
            choose()
    """)
    stacks = lab.record("--pid", target.pid, "-r", 4000, "-d", 1)
    seen, costs = [stacks.holding(name) for name in ("construct", "forgive", "choose")], target.truth["costs"]
    assert [count / sum(seen) for count in seen] == pytest.approx([cost / sum(costs) for cost in costs], abs=0.12)
    assert sum(seen) >= 0.7 * stacks.total()
    assert stacks.holding("limit") >= 0.02 * stacks.total()


@on(*ALL)
def test_a_generator_of_two_callers_is_under_the_one_that_runs_it(lab):
    target = lab.start("""
        def sent(): sum(range(2000))
        def thrown(): sum(range(2000))
        def worker():
            while True:
                try:
                    yield
                    sent()
                except KeyError:
                    thrown()
        def delegate(inner): yield from inner
        def sender(steps): steps.send(None)
        def thrower(steps): steps.throw(KeyError())
        steps = delegate(worker())
        next(steps)
        ready()
        while True:
            sender(steps)
            thrower(steps)
    """)
    stacks = lab.record("--pid", target.pid, "-r", 4000, "-d", 1)
    mixed = sum(
        count
        for stack, count in stacks.items()
        if any(pair <= set(map(name_of, stack)) for pair in ({"sender", "thrown"}, {"thrower", "sent"}))
    )
    assert mixed <= 0.002 * stacks.total()
    assert min(stacks.holding("sent"), stacks.holding("thrown")) >= 0.25 * stacks.total()
    assert not stacks.holding("<shutdown>")


@on("3.9")
def test_a_brief_call_has_the_line_that_names_it(lab):
    target = lab.start("""
        def first(): pass
        def second(): pass
        def main():
            while True:
                first()
                second()
        ready()
        main()
    """)
    stacks = lab.record("--pid", target.pid, "-r", 4000, "-d", "0.5")
    lines = {name_of(stack[2]): set() for stack in stacks if len(stack) == 3}
    for stack in stacks:
        if len(stack) == 3:
            lines[name_of(stack[2])].add(int(stack[1].rpartition(":")[2][:-1]))
    (line,) = lines["first"]
    assert line > 0 and lines["second"] == {line + 1}


def record_once_learnt(lab, target, name, least_share):
    """Who resumes a generator is learnt only by catching it, so how soon that happens is a matter of luck."""
    for seconds in 1, 3, 8:
        stacks = lab.record("--pid", target.pid, "-r", 3000, "-d", seconds)
        if stacks.holding(name) >= least_share * stacks.total() > 0:
            return stacks
    pytest.fail(f"{name} has {stacks.holding(name)} of {stacks.total()} samples")


@on(*ALL)
def test_brief_steps_of_many_tasks_have_their_coroutines(lab):
    """Each task's coroutines lie at addresses of their own, and a step takes a few microseconds."""
    target = lab.start("""
        import asyncio, types
        @types.coroutine
        def turn(): yield
        async def add(): return sum(range(200))
        async def join(): return ",".join(map(str, range(20)))
        async def handle():
            await add()
            await join()
            await turn()
        async def client():
            while True: await handle()
        async def main():
            ready()
            await asyncio.gather(*(client() for _ in range(300)))
        asyncio.run(main())
    """)
    stacks = record_once_learnt(lab, target, "handle", 0.2)  # A paused recording has over half of its samples there.
    assert stacks.holding("add") + stacks.holding("join") > 0
    callers = {"client": "_run", "handle": "client", "add": "handle", "join": "handle", "turn": "handle"}
    wrong = sum(
        count
        for stack, count in stacks.items()
        if any(callers.get(callee, caller) != caller for caller, callee in itertools.pairwise(map(name_of, stack)))
    )
    assert wrong <= 0.01 * stacks.total()


BRIEF_GENERATORS = """
    def squares():
        for number in 1, 2, 3: yield number * number * number * number
    def descend(depth):
        for _ in squares():
            if depth: descend(depth - 1)
    ready()
    while True: descend(4)
"""


@on("3.11", "3.13t")
def test_a_brief_generator_that_is_resumed_through_c_gets_its_time_at_once(lab):
    """It is hardly ever caught while it is linked to its caller. A paused recording has about half there."""
    for _ in range(3):
        target = lab.start(BRIEF_GENERATORS)
        stacks = lab.record("--pid", target.pid, "-r", 3000, "-d", "0.5")
        target.kill()
        assert stacks.holding("squares") >= 0.25 * stacks.total()


@on(*ALL)
def test_a_generator_that_lives_for_a_microsecond_gets_its_time(lab):
    target = lab.start(BRIEF_GENERATORS)
    stacks = record_once_learnt(lab, target, "squares", 0.1)
    assert stacks.holding("squares") <= 0.85 * stacks.total()
    as_caller = sum(count for stack, count in stacks.items() if "squares" in map(name_of, stack[:-1]))
    assert as_caller <= 0.005 * stacks.total()


@on("3.11", "3.12", "3.13")
def test_a_lasting_frame_stays_while_its_callees_come_and_go(lab):
    """Just after a call it looks like a frame that an exception has left."""
    target = lab.start("""
        def inner(): yield 1
        def outer(): yield from inner()
        def step(number): return number + 1
        def main():
            ready()
            while True:
                step(1)
                for _ in outer(): pass
        main()
    """)
    stacks = lab.record("--pid", target.pid, "-r", 8000, "-d", 1)
    assert stacks.total() - stacks.holding("main") <= 0.0005 * stacks.total()


@on("3.11", "3.12", "3.13", "3.14", "3.15")
@pytest.mark.parametrize("length", [10, 50, 5000])
def test_generators_that_reuse_each_other_s_memory_stay_under_their_callers(lab, length):
    target = lab.start(f"""
        def plain():
            for number in range({length}): yield number
        def doubled():
            for number in range({length}): yield number * 2
        def relay(numbers):
            for number in numbers: yield number
        def first():
            for _ in relay(plain()): pass
        def second():
            for _ in relay(doubled()): pass
        ready()
        while True:
            first()
            second()
    """)
    stacks = lab.record("--pid", target.pid, "-r", 4000, "-d", 1)
    paths = [("first", "relay", "plain"), ("second", "relay", "doubled")]
    possible = {path[:depth] for path in paths for depth in range(4)}
    wrong = {stack: count for stack, count in stacks.items() if tuple(map(name_of, stack[1:])) not in possible}
    assert sum(wrong.values()) <= 0.01 * stacks.total(), wrong


def test_a_task_s_sample_without_a_line_is_counted(lab):
    target = lab.start("""
        import asyncio
        async def client():
            while True:
                sum(range(200))
                await asyncio.sleep(0)
        async def main():
            ready()
            await asyncio.gather(*(client() for _ in range(20)))
        asyncio.run(main())
    """)
    stacks = lab.record("--pid", target.pid, "--tasks", "-d", 1)
    has_no_line = any(frame.endswith(".py:0)") for stack in stacks for frame in stack)
    assert "too brief" in stacks.summary or not has_no_line
