"""The tags that are read when asked for, the lengths of calls, and the flags that use them."""

import datetime
import json
import re

import pytest
from harness import ALL, on
from tags import record_tags, shares

# Each thread is blocked in a C function, and says what `dis` makes of its instruction.
INSIDE = """
    import contextvars, dis, select, socket
    trace_id = contextvars.ContextVar("trace_id")
    others = [contextvars.ContextVar(f"other_{number}") for number in range(200)]
    lock, pair = threading.Lock(), socket.socketpair()
    lock.acquire()
    class Request:
        __slots__ = "tenant", "headers", "password"
    def function(flag=True):
        for _ in [1]:
            with open(__file__):
                return [len, (max, time.sleep(min(1e6, 2e6) if flag else abs(0)))]
    def method():
        return {1: pair[0].recv(*[1])}
    def keywords():
        lock.acquire(timeout=1e6)
    def a_type():
        list(iter(lock.acquire, None))
    def no_call():
        for _ in iter(lock.acquire, None): pass
    def handles():
        def generator():
            yield select.select([], [], [])
        try:
            json.loads("")
        except ValueError:
            next(generator())
    def has_handled():
        try: {}[0]
        except KeyError: pass
        time.sleep(1e6)
    def handle(request, number):
        for variable in others: variable.set(0)
        trace_id.set(f"trace-{number}")
        block()
    request = Request()
    request.tenant, request.password, request.headers = "acme", "hunter2", {"url": "db://me:hunter2@host", "n": 1.5}
    request.headers.update(secrets={"db": "hunter2"}, options={"password": {"a": "hunter2"}, "n": 1})
    functions = function, method, keywords, a_type, no_call, handles, has_handled
    threads = [spawn(each.__name__, each) for each in functions]
    spawn("handle", handle, request, 7)
    settle()
    def opcode(frame):
        return [each.opname for each in dis.get_instructions(frame.f_code) if each.offset <= frame.f_lasti][-1]
    report_when_settled(opcodes={each.name: opcode(sys._current_frames()[each.ident]) for each in threads})
"""
OWN_TAGS = {
    "tenant=handle:request.tenant": "acme",
    "number=app.handle:number": "7",
    "url=handle:request.headers.url": "db://me:<masked>@host",
    "ratio=handle:request.headers.n": "1.5",
    "word=handle:request.password": "<masked>",
    "part=handle:request.headers.secrets.db": "<masked>",
    "whole=handle:request.headers.secrets": "<masked>",
    "repr=handle:request.headers.options": "{'password': <masked>, 'n': 1}",
    "missing=handle:request.colour": "",
    "trace=@trace_id": "trace-7",
}


@on(*ALL)
def test_callee_opcode_exception_and_variables(lab):
    target = lab.start(INSIDE)
    keys = ["callee", "opcode", "exception", *(tag.partition("=")[0] for tag in OWN_TAGS)]
    stacks = record_tags(lab, "--pid", target.pid, "-d", 0.05, *(f"--tag={tag}" for tag in OWN_TAGS), keys=keys)
    callees = {
        "function": "sleep",
        "method": "recv",
        "keywords": "acquire",
        "a_type": "list",
        "no_call": "",
        "handles": "select",
    }
    for function, callee in callees.items():
        assert shares(stacks, "callee", function) == {callee: 100}, function
    for function, opcode in target.truth["opcodes"].items():
        assert shares(stacks, "opcode", function) == {opcode: 100}, function
    assert shares(stacks, "exception", "handles") == {"JSONDecodeError": 100}
    assert shares(stacks, "exception", "has_handled") == {"": 100}
    for tag, value in OWN_TAGS.items():
        assert shares(stacks, tag.partition("=")[0], "handle") == {value: 100}, tag
    assert shares(stacks, "trace", "method") == shares(stacks, "tenant", "method") == {"": 100}
    assert "the tag missing never had a value" in stacks.summary
    assert "hunter2" not in str(stacks) + stacks.summary


@on("3.8", "3.12", "3.15")
def test_each_task_has_its_own_context_and_its_awaiters_variables(lab):
    target = lab.start("""
        import asyncio, contextvars
        user = contextvars.ContextVar("user")
        async def first(): await asyncio.sleep(1e6)
        async def second(): await asyncio.sleep(1e6)
        async def handle(name, step):
            user.set(name.upper())
            await asyncio.ensure_future(step())
        async def main(): await asyncio.gather(handle("ann", first), handle("bob", second))
        spawn("loop", asyncio.run, main())
        report_when_settled()
    """)
    tags = ["--tag", "user=@user", "--tag", "name=handle:name"]
    stacks = record_tags(lab, "--pid", target.pid, "--tasks", "-d", 0.05, *tags, keys=["user", "name"])
    assert [shares(stacks, key, step) for key in ("user", "name") for step in ("first", "second")] == [
        {value: 100} for value in ("ANN", "BOB", "ann", "bob")
    ]


CALLS = """
    class Order:
        def __init__(self, number): self.number, self.steps = number, 0
    def usual(): time.sleep(0.01)
    def rare(order):
        for _ in range(20):
            order.steps += 1
            time.sleep(0.02)
    def handle(order, tries=0):
        usual()
        tries += 1
        if order.number % 40 == 20: rare(order)
    def main():
        took = []
        for number in range(1000, 1060):
            start = time.monotonic()
            handle(Order(number))
            took.append(time.monotonic() - start)
        print(json.dumps(took))
    main()
"""


@pytest.mark.alone
@on("3.9", "3.12", "3.15")
def test_calls_without_a_gap_are_timed_as_the_program_times_them(lab):
    script = lab.script(CALLS)
    out, summary = lab.run("--focus", "handle", "-o", "saved.pb.gz", "-o", "saved.trace.json", "--", lab.python, script)
    took = sorted(1000 * seconds for seconds in json.loads(out))
    count, median, longest = re.search(r"(\d+) +([\d.]+) ms +\S+ ms +(\d+) ms  handle \(", summary).groups()
    assert int(count) == pytest.approx(60, abs=6)
    assert float(median) == pytest.approx(took[30], abs=3)
    assert int(longest) == pytest.approx(took[-1], rel=0.1)

    slow = lab.report("saved.pb.gz", "--focus", "handle", "--slower-than", "300ms")
    assert slow.holding("rare") > 0.9 * slow.total() and slow.holding("usual") > 0
    events = json.loads((lab.folder / "saved.trace.json").read_text())["traceEvents"]
    assert sum(event["ph"] == "b" and event["cat"] == "function" for event in events) == int(count)
    assert any(event["ph"] == "b" and event["cat"] == "sleep" for event in events)

    err = lab.run("report", "saved.pb.gz", "--focus", "rare", "--slower-than", "1ms")[1]
    assert "has timed no call of that --focus" in err and "It has timed `--focus handle`" in err


@on("3.8", "3.11", "3.14")
@pytest.mark.parametrize(
    ("body", "loop"),
    [
        ("text = text.strip(); time.sleep(0.05)", "for word in map(str, range(1000, 1010)): handle(word)"),
        ("time.sleep(0.05)", "for word in set('abcdefghij'): handle(None)"),
        ("time.sleep(0.025)\n    time.sleep(0.025)", "list(map(handle, [None] * 10))"),
    ],
    ids=["assigned argument", "loop of the caller", "earlier instruction"],
)
def test_what_tells_two_calls_apart(lab, body, loop):
    script = lab.script(f"def handle(text):\n    {body}\n{loop}")
    summary = lab.run("--focus", "handle", "-o", "saved.pb.gz", "--", lab.python, script)[1]
    assert 6 <= int(re.search(r"(?m)^ +(\d+) .* handle \(", summary)[1]) <= 15, summary


@on("3.10", "3.14")
def test_a_context_variable_that_keeps_changing_is_right_or_not_read(lab):
    target = lab.start("""
        import contextvars
        tenant = contextvars.ContextVar("tenant")
        def first(): sum(range(300))
        def second(): sum(range(300))
        ready()
        while True:
            tenant.set("first"); first(); tenant.set("second"); second()
    """)
    stacks = record_tags(lab, "--pid", target.pid, "-d", 1, "--tag", "tenant=@tenant", keys=["tenant"])
    for name in "first", "second":
        values = shares(stacks, "tenant", name)
        assert values[name] + values["<not read>"] > 85, values


def test_calls_of_coroutines_are_timed_as_tasks(lab):
    target = lab.start("""
        import asyncio
        async def quick(): await asyncio.sleep(0.02)
        async def slow():
            for _ in range(5): await asyncio.gather(asyncio.sleep(0.1))
        async def handle(step): await step()
        async def client(step):
            while True: await asyncio.ensure_future(handle(step))
        async def main(): await asyncio.gather(client(quick), client(slow))
        ready()
        asyncio.run(main())
    """)
    slow = lab.record("--pid", target.pid, "--tasks", "-d", 1.5, "--focus", "handle", "--slower-than", "250ms")
    assert slow.holding("slow") > 0.7 * slow.total()


def test_a_part_of_the_timeline(lab):
    script = lab.script("def early(): work(0.6)\ndef late(): work(0.6)\nearly(); late()")
    lab.run("-o", "saved.pb.gz", "-o", "saved.folded", "--", lab.python, script)
    whole = lab.report("saved.pb.gz")
    first, second = (lab.report("saved.pb.gz", flag, "500ms") for flag in ("--until", "--since"))
    assert first.holding("late") == 0 and second.holding("late") == pytest.approx(whole.holding("late"), rel=0.1)
    assert first.total() + second.total() == pytest.approx(whole.total(), abs=2)

    now = datetime.datetime.now(datetime.UTC)
    earlier, later = (now + datetime.timedelta(minutes=minutes) for minutes in (-2, 2))
    assert lab.report("saved.pb.gz", "--since", f"{earlier:%FT%TZ}", "--until", f"{later.astimezone():%R}") == whole
    assert not lab.report("saved.pb.gz", "--since", f"{later:%TZ}")
    assert "need the times" in lab.run("report", "saved.folded", "--since", "1s", exits=2)[1]
    assert "has no states" in lab.run("report", "saved.folded", "--blame", exits=2)[1]


def test_a_collapsed_recording_reads_no_tags(lab):
    trace = ["strace", "-f", "--seccomp-bpf", "-e", "trace=perf_event_open,openat", "-o", "calls"]
    stacks = lab.record("--pid", lab.start("report_and_block()").pid, "-d", 0.1, under=trace)
    assert not re.search(r"perf_event_open|/syscall", (lab.folder / "calls").read_text())
    assert "by state" not in stacks.summary and not any("=" in stack[0] for stack in stacks)


def test_a_label_is_a_tag_that_wins(lab):
    flags = ["--label", "route=all", "--label", "region=eu", "--where", "region=e?", "--where", "state!=cpu"]
    stacks = record_tags(lab, "--pid", lab.start("report_and_block()").pid, "-d", 0.1, *flags, keys=["route", "job"])
    assert {stack[:2] for stack in stacks} == {("route=all", "job=")}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--tag", "tenant=request.tenant"], "like tenant=handle:request.tenant"),
        (["--tag", "tenant=handle:request['a']"], "like tenant=handle:request.tenant"),
        (["--tag", "route=@path"], "there is a tag route already"),
        (["--group", "tenant"], "there is no tag tenant"),
        (["--where", "gil"], "such as state=gil"),
        (["--blame", "--mode", "cpu"], "only --mode wall"),
    ],
)
def test_a_wrong_tag_is_refused_before_the_recording(lab, flags, message):
    assert message in lab.run("--pid", 1, *flags, exits=2)[1]
