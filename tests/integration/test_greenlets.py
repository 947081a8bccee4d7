"""Recordings of greenlets that move, end and are born while the sampler runs."""

import json
from collections import Counter

from harness import SAMPLER, SERVERS, Stacks, name_of, on, wait_until

GREENLETS = ["3.9+greenlet", "3.10+greenlet", "3.11+greenlet=3.0.3", "3.12+greenlet", "3.13+greenlet", "3.14+greenlet"]


def lines_of(stack):
    """A collapsed stack under its label, as pairs of a function and a line."""
    assert stack[0] == "greenlet"
    return tuple((name_of(frame), int(frame.rpartition(":")[2][:-1])) for frame in stack[1:])


def periods_of(lab):
    files = sorted(lab.folder.glob("part-*.folded"))
    return [{lines_of(stack): count for stack, count in Stacks.parse(file.read_text()).items()} for file in files]


@on(*GREENLETS)
def test_a_recording_follows_greenlets_through_each_kind_of_change(lab):
    """At each step, the interpreter's own stacks must turn up in the recording, and no others."""
    target = lab.start("""
        import greenlet
        home = greenlet.getcurrent()
        def numbers(): yield home.switch()
        def job():
            home.switch()
            home.switch()
            sorted([0], key=lambda _: home.switch())
            for _ in numbers(): pass
        def compiled(name):
            scope = {"home": home}
            exec(f"def {name}(): home.switch()", scope)
            return scope.pop(name)
        def start(function, count):
            born = [greenlet.greenlet(function) for _ in range(count)]
            for one in born: one.switch()
            return born
        def step():
            ready(stacks=[stack_of(one.gr_frame) for one in jobs + others if one.gr_frame])
            input()

        jobs, others = start(job, 100), start(compiled("first"), 50)
        step()
        for name in "second", "third", "fourth", "fifth":
            addresses = set(map(id, others))
            for one in others + jobs: one.switch()
            del others
            crowd = [greenlet.greenlet(compiled(name)) for _ in range(2000)]
            others = sorted(crowd, key=lambda one: id(one) not in addresses)[:50]
            assert id(others[0]) in addresses, "no address was reused"
            del crowd
            for one in others: one.switch()
            step()
    """)
    lab.spawn(SAMPLER, "record", "--tasks", "--pid", target.pid, "--rotate", "50ms", "-o", "part.folded")
    possible = set()

    def wait_for(stacks):
        truth = Counter(tuple((name_of(name), line) for name, _, line in stack) for stack in stacks)
        possible.update(truth)

        def is_true(period):
            ticks = sum(period.values()) / truth.total()
            return period.keys() == truth.keys() and all(abs(period[key] - ticks * truth[key]) <= 1 for key in truth)

        wait_until(lambda: any(map(is_true, periods_of(lab))))

    wait_for(target.truth["stacks"])
    for _ in range(4):
        print(file=target.stdin, flush=True)
        wait_for(json.loads(target.stdout.readline())["stacks"])
    # The main greenlet is suspended only while another runs.
    assert {stack for period in periods_of(lab) for stack in period if stack[0][0] != "<module>"} == possible


@on(*GREENLETS)
def test_greenlets_that_switch_all_the_time_have_only_stacks_that_they_can_be_suspended_in(lab):
    target = lab.start("""
        import greenlet
        home = greenlet.getcurrent()
        def red_leaf(): home.switch()
        def red(): red_leaf()
        def blue_leaf(): home.switch()
        def blue(): blue_leaf()
        def job():
            for _ in range(20):
                red()
                blue()
        def start():
            born = greenlet.greenlet(job)
            born.switch()
            return born
        jobs = [start() for _ in range(50)]
        truth = [stack_of(jobs[0].gr_frame)]
        jobs[0].switch()
        ready(stacks=truth + [stack_of(jobs[0].gr_frame)])
        while True:
            for index, one in enumerate(jobs):
                one.switch()
                if one.dead: jobs[index] = start()
    """)
    truth = {tuple((name, line) for name, _, line in stack) for stack in target.truth["stacks"]}
    seen = Counter()

    def has_enough():
        for stack, count in lab.record("--pid", target.pid, "--tasks", "-d", 0.5).items():
            seen[lines_of(stack)] += count
        return seen.total() > 5000

    wait_until(has_enough)
    assert {stack for stack in seen if stack[0][0] != "<module>"} == truth


@on(SERVERS)
def test_all_greenlets_are_in_the_first_tick_under_their_own_threads(lab):
    target = lab.start("""
        import gevent
        def serve(function, count, then):
            greenlets = [gevent.spawn(function) for _ in range(count)]
            gevent.spawn(then)
            gevent.joinall(greenlets)
        def few(): gevent.sleep(1e6)
        def many(): gevent.sleep(1e6)
        started = threading.Event()
        spawn("other", serve, few, 10, started.set)
        started.wait()
        serve(many, 10_000, lambda: spawn("reporter", report_when_settled))
    """)
    stacks = lab.record("--pid", target.pid, "--tasks", "--threads", "--rate", 2, "-d", 0.5)
    assert stacks.holding("many") == 1000 * stacks.holding("few") > 0
    for stack in stacks:
        for function, thread in ("few", "other"), ("many", "MainThread"):
            assert function not in map(name_of, stack) or thread in stack[0]
