"""What a recording counts."""

import os
import re
import signal
import time
from pathlib import Path

import interpreters
import pytest
from harness import ALL, name_of, on

pytestmark = pytest.mark.alone

TURNS = """
    import queue, random
    def calls(n): return n if n < 2 else calls(n - 1) + calls(n - 2)
    def computing(): calls(random.randrange(14, 19))
    def sleeping(): time.sleep(random.random() * 0.001)
    def serve(job, inbox):
        while inbox.get():
            start = time.perf_counter()
            job()
            spent[job.__name__] += time.perf_counter() - start
            done.put(1)
    spent, done = {"computing": 0, "sleeping": 0}, queue.SimpleQueue()
    inboxes = [queue.SimpleQueue() for _ in range(int(os.environ["THREADS"]))]
    for number, inbox in enumerate(inboxes):
        spawn(str(number), serve, [computing, sleeping][number % 2], inbox)
    def drive():
        while True:
            random.choice(inboxes).put(1)
            done.get()
    spawn("driver", drive)
    ready()
    sys.stdin.readline()
    ready(**spent)
"""


def assert_true_shares(lab, threads):
    """The threads take turns, so that each must be read again after a time in which it was skipped."""
    ours, *others = sorted(os.sched_getaffinity(0))
    target = lab.start(TURNS, command=["taskset", "-c", (others or [ours])[-1], lab.python], THREADS=str(threads))
    stacks = lab.record("--pid", target.pid, "-d", 2, "-r", 2000, under=["taskset", "-c", ours])
    spent = target.ask()
    true_share = spent["computing"] / (spent["computing"] + spent["sleeping"])
    computing, sleeping = stacks.holding("computing"), stacks.holding("sleeping")
    assert computing / (computing + sleeping) == pytest.approx(true_share, abs=0.1)
    return stacks


@on(*ALL)
def test_shares_match_the_program_s_own_clock(lab):
    assert_true_shares(lab, threads=6)


@on("3.9", "3.14", "3.14t")
def test_so_do_they_among_threads_whose_sleep_is_watched(lab):
    stacks = assert_true_shares(lab, threads=60)
    # One at most is at work. Any stack that stood for too long would add to that.
    assert stacks.holding("computing") + stacks.holding("sleeping") <= 1.02 * stacks.holding("drive")


def test_we_ask_for_a_short_time_slice(lab):
    """With the usual one, we would wake on the target's CPU only once the target rests."""
    sampler = lab.record_in_background("--pid", lab.start("ready(); work()").pid)
    if tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) < (6, 12):
        pytest.skip("this kernel has one time slice for all")
    assert re.search(r"se.slice +: +(\d+)", Path(f"/proc/{sampler.pid}/sched").read_text())[1] == "100000"


@on(*ALL)
def test_a_reused_code_address_never_shows_a_stale_name(lab):
    """Code of one size is freed and made anew at one address. A caller names the turn on its own."""
    target = lab.start(r"""
        def run(source, file):
            code = compile(source, file, "exec")
            addresses.add(id(code))
            exec(code)
        def even(): run("work(0.01)", "even.py")
        def odd(): run("work(0.01)", "odd_.py")
        addresses = set()
        for _ in range(5): even(), odd()
        ready(addresses=len(addresses))
        while True: even(), odd()
    """)
    assert target.truth["addresses"] < 10 or lab.version.endswith("t")
    for rate in (1000, 1e6):
        stacks = lab.record("--pid", target.pid, "-d", "0.5", "-r", rate)
        pairs = {(name_of(stack[1]), stack[3]) for stack in stacks if name_of(stack[-1]) == "work"}
        assert pairs == {("even", "<module> (even.py:1)"), ("odd", "<module> (odd_.py:1)")}


@on("3.9", "3.12", "3.14", "3.14t")
def test_threads_that_come_and_go(lab):
    target = lab.start("""
        def brief(): work(0.0003)
        spawn("lasting", block)
        ready()
        while True:
            for thread in [spawn("brief", brief) for _ in range(4)]:
                thread.join()
    """)
    stacks = lab.record("--pid", target.pid, "-d", 1, "-r", 2000)
    assert stacks.holding("brief") > 0
    assert stacks.holding("block") == pytest.approx(stacks.holding("<module>"), rel=0.01)
    odd = sum(count for stack, count in stacks.items() if name_of(stack[0]) not in ("<module>", "_bootstrap"))
    assert odd <= 0.005 * stacks.total()


@on("3.8", "3.11", "3.14", "3.14t")
def test_modes(lab):
    target = lab.start("""
        import hashlib
        def in_c(): hashlib.pbkdf2_hmac("sha1", b"", b"", 2 ** 31 - 1)
        def in_python(): work()
        for number in range(40): spawn("sleeper", block)
        spawn("in C", in_c)
        time.sleep(0.2)
        ready()
        in_python()
    """)

    def counts(*flags):
        stacks = lab.record("--pid", target.pid, "-d", "0.4", "-r", 200, *flags)
        ticks = stacks.holding("in_python")
        assert ticks > 0
        return [round(stacks.holding(name) / ticks, 1) for name in ("block", "in_c")]

    assert counts() == counts("--mode", "wall") == counts("-i") == [40, 1]
    # The scheduler decides how much CPU each of the two gets. test_true_time.py checks the amounts.
    for flags in (), ("--blocking",):
        sleeping, in_c = counts("--mode", "cpu", *flags)
        assert sleeping == 0 < in_c
    assert counts("--mode", "gil") == counts("-g") == [0, 0]


@pytest.mark.parametrize("version", ["3.9", "3.12"])
def test_greenlets_that_switch(lab):
    source = """
        from greenlet import greenlet
        def ping():
            while True: work(0.002); second.switch()
        def pong():
            while True: work(0.006); first.switch()
        first, second = greenlet(ping), greenlet(pong)
        ready()
        first.switch()
    """
    target = lab.start(source, command=[interpreters.python(lab.version, "greenlet")])
    stacks = lab.record("--pid", target.pid, "-d", 1)
    assert stacks.holding("ping") / stacks.total() == pytest.approx(0.25, abs=0.12)
    assert stacks.holding("ping") + stacks.holding("pong") >= 0.98 * stacks.total()


@on("3.9")
def test_reused_code_that_differs_only_in_its_bytecode(lab):
    target = lab.start("""
        def pause(): time.sleep(0.02)
        ready()
        while True:
            eval("pause()")
            eval("(pause, pause, pause, pause, pause)[0]()")
    """)
    stacks = lab.record("--pid", target.pid, "-d", "0.5", "-r", 200)
    assert stacks.holding("<unreadable frames>") == 0
    assert stacks.holding("pause") >= 0.9 * stacks.total() > 0


@on("3.8", "3.10", "3.11", "3.14")
@pytest.mark.parametrize("call", ["self.inner()", "self.inner.__call__(*())", "self.inner.value"])
def test_a_new_stack_of_indirect_calls_is_whole_at_its_first_sample(lab, call):
    target = lab.start(f"""
        class Leaf:
            def __call__(self): work(0.01)
            value = property(__call__)
        def wrap(inner):
            scope = {{}}
            exec("class Layer:\\n def __call__(self): {call}\\n value = property(__call__)", scope)
            layer = scope["Layer"]()
            layer.inner = inner
            return layer
        first, second = Leaf(), Leaf()
        for _ in range(20): first, second = wrap(first), wrap(second)
        ready()
        while True: first(), second()
    """)
    stacks = lab.record("--pid", target.pid, "-d", "0.4", "-r", 200)
    whole = sum(count for stack, count in stacks.items() if len(stack) == 23 and name_of(stack[-1]) == "work")
    assert whole >= 0.8 * stacks.total() > 0


def test_cpu_mode_sees_a_sleeper_wake(lab):
    target = lab.start("""
        def wakes():
            while True:
                time.sleep(0.02)
                work(0.02)
        for number in range(100): spawn("sleeper", block)
        ready()
        wakes()
    """)
    stacks = lab.record("--pid", target.pid, "-d", 1, "--mode", "cpu")
    assert stacks.holding("work") >= 0.8 * stacks.total() > 0


def test_function_flag_merges_lines(lab):
    target = lab.start("def two():\n    while True:\n        work(0.01)\n        work(0.01)\nready()\ntwo()")
    lines = lambda *flags: {s[1][-2] for s in lab.record("--pid", target.pid, "-d", "0.3", *flags) if len(s) > 2}  # noqa: E731
    assert lines() == {"4", "5"}
    assert lines("-F") == {"2"}


def test_missed_ticks_are_counted_and_not_made_up(lab):
    target = lab.start("ready(); block()")
    sampler = lab.record_in_background("--pid", target.pid, "-r", 100, "-d", 2)
    time.sleep(0.3)
    sampler.send_signal(signal.SIGSTOP)
    time.sleep(1)
    sampler.send_signal(signal.SIGCONT)
    missed = int(re.search(r"Ticks missed.*: (\d+)", sampler.stderr.read())[1])
    assert missed >= 95
    assert lab.recorded().total() + missed == 200


@on("3.11", "3.12", "3.14")
def test_pauses_in_the_middle_of_yields_do_not_add_up_to_a_broken_stack(lab):
    target = lab.start("""
        def total(): return sum(number for number in range(20))
        ready()
        while True:
            total()
    """)
    stacks = lab.record("--pid", target.pid, "--blocking", "-r", 10**4, "-d", 1)
    assert stacks.holding("total") > 0
    assert not stacks.holding("<unreadable frames>")
