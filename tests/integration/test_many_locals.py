"""The variables of many like tasks, threads and greenlets."""

import re

import pytest
from harness import ALL, on, wait_for_state
from test_locals import locals_of

COUNT = 3000

ORDERS = f"""
    import asyncio
    class Request:
        def __init__(self, number):
            self.headers, self.path = {{"Authorization": f"Basic SECRET{{number}}"}}, f"/orders/{{number}}"
    async def handle(number, never, shop="main"):
        request, password = Request(number), f"SECRET{{number}}"
        method = "GET" if number % 3 else "POST"
        retries = 9 if number == 2000 else 0
        user = None if number == 2500 else f"user{{number}}"
        await never
    async def odd(never, reason="the last"):
        await never
    async def main():
        loop = asyncio.get_running_loop()
        never = loop.create_future()
        tasks = [loop.create_task(handle(number, never), name=f"order-{{number}}") for number in range({COUNT})]
        tasks.append(loop.create_task(odd(never), name="odd"))
        await asyncio.sleep(0)
        ready()
        await never
    asyncio.run(main())
"""


def section(text, heading):
    """The lines, without their indentation, from the one that starts with `heading` to the next heading."""
    found = re.search(rf"^( *){re.escape(heading)}.*\n(?:\1  (?!  Task|  [\d,]+ tasks).*\n)*", text, re.MULTILINE)
    assert found, text
    return [line.strip() for line in found[0].splitlines()]


@on(*ALL)
def test_like_tasks_are_summarized_and_unusual_ones_stand_apart(lab):
    text = lab.run("dump", "-l", "--pid", lab.start(ORDERS).pid)[0]
    assert text.count("\n") < 150
    assert "SECRET" not in text
    assert "reason = 'the last'" in section(text, "Task odd")
    for number, variable, value in (2000, "retries", 9), (2500, "user", None):
        lines = section(text, f"Task order-{number}")
        assert lines[0].endswith(f", with a rare value of {variable}:")
        assert {f"number = {number}", f"{variable} = {value}"} <= set(lines)
    lines = section(text, "2,998 tasks like this")
    assert {
        "shop = 'main'",
        "retries = 0",
        "password = <masked>",
        "number = 0  [in task order-0]",
        "[2,995 more values of number; the least is 0 in task order-0, the greatest 2999 in task order-2999]",
        "method = 'GET'  [in task order-1 and 1,997 more]",
        "method = 'POST'  [in task order-0 and 999 more]",
        "request = Request(headers={'Authorization': <masked>}, path='/orders/0')  [in task order-0]",
    } <= set(lines)
    assert lines[-1] == "[A summary of the variables of 2,998 tasks; --full or --json shows those of each]"


@on("3.9", "3.12", "3.15")
def test_full_and_json_have_the_variables_of_each_task(lab):
    target = lab.start(ORDERS)
    text = lab.run("dump", "-l", "--full", "--pid", target.pid)[0]
    assert sorted(map(int, re.findall(r"^ +number = (\d+)$", text, re.MULTILINE))) == list(range(COUNT))
    tasks = {task["name"]: task for task in lab.dump(target.pid, "-l")["tasks"]}
    for number in range(COUNT):
        seen = locals_of(tasks[f"order-{number}"], "handle")
        assert (seen["number"], seen["password"]) == (str(number), "<masked>")
        assert seen["request"] == f"Request(headers={{'Authorization': <masked>}}, path='/orders/{number}')"


@on("3.12")
def test_a_summary_covers_the_tasks_under_every_like_parent_and_along_a_chain(lab):
    target = lab.start("""
        import asyncio
        async def child(part): await asyncio.sleep(1e6)
        async def parent(number): await asyncio.create_task(child(number), name=f"child-{number}")
        async def link(left): await asyncio.create_task(link(left - 1) if left else asyncio.sleep(1e6))
        async def main():
            tasks = [asyncio.create_task(parent(number), name=f"parent-{number}") for number in range(20)]
            tasks.append(asyncio.create_task(link(29), name="chain"))
            for _ in range(40): await asyncio.sleep(0)
            ready()
            await asyncio.sleep(1e6)
        asyncio.run(main())
    """)
    text = lab.run("dump", "-l", "--pid", target.pid)[0]
    assert "[17 more values of part; the least is 0 in task child-0, the greatest 19 in task child-19]" in text
    assert re.search(r"\[27 more values of left; the least is 0 in task Task-\d+, the greatest 29 in task chain]", text)


@on("3.12")
@pytest.mark.parametrize("count", [8, 40])
def test_a_few_like_threads_are_shown_singly_and_many_together(lab, count):
    target = lab.start(f"""
        def serve(job, state): block()
        for number in range({count}): spawn(f"w{{number}}", serve, 100 + number, "failed" if number == 5 else "fine")
        report_when_settled()
    """)
    text = lab.run("dump", "-l", "--pid", target.pid)[0]
    singly = sorted(map(int, re.findall(r"^ +job = (\d+)$", text, re.MULTILINE)))
    assert singly == (list(range(100, 108)) if count == 8 else [105])
    assert ("[36 more values of job; the least is 100 in w0, the greatest 139 in w39]" in text) == (count == 40)


@on("3.12+greenlet")
def test_greenlets_are_summarized(lab):
    target = lab.start("""
        import greenlet
        home = greenlet.getcurrent()
        def serve(job, state): home.switch()
        everyone = [greenlet.greenlet(serve) for _ in range(500)]
        for number, one in enumerate(everyone): one.switch(number, "failed" if number == 77 else "fine")
        report_when_settled()
    """)
    text = lab.run("dump", "-l", "--pid", target.pid)[0]
    assert {"job = 77", "state = 'failed'"} <= set(section(text, "Greenlet "))
    assert "state = 'fine'" in section(text, "499 greenlets like this")


@on("3.9", "3.14")
def test_an_object_that_variables_share_reads_right_in_each(lab):
    """It is decoded once, but may be cut, masked, too deep or inside itself in only some places."""
    target = lab.start("""
        def show():
            shared, word = ["a" * 100, "b" * 100, "c" * 100], "hunter2"
            late, early = ["x" * 190, "y" * 190, shared], [shared]
            deep, plain, hidden = [[[shared]]], {"note": word}, {"password": word}
            beside = [[]]
            ring = [beside[0]]
            ring[0].append(ring)
            after = [ring[0]]
            ready(early=repr(early), reporter=os.getpid())
            block()
        show()
    """)
    seen = locals_of(lab.dump(target.pid, "-l")["threads"][0], "show")
    assert seen["late"].endswith("aaa…")
    assert (seen["early"], seen["deep"]) == (target.truth["early"], "[[[[...]]]]")
    assert (seen["plain"], seen["hidden"]) == ("{'note': 'hunter2'}", "{'password': <masked>}")
    assert (seen["beside"], seen["ring"], seen["after"]) == ("[[[[...]]]]", "[[[...]]]", "[[[[...]]]]")


@on("3.12")
def test_a_shared_object_that_changes_is_one_value_and_those_of_forks_are_not(lab):
    target = lab.start("""
        progress = {"done": 0}
        def serve(progress): block()
        def count():
            while True: progress["done"] = (progress["done"] + 1) % 200
        for number in range(30): spawn(f"w{number}", serve, progress)
        settle()
        ready()
        count()
    """)
    lines = section(lab.run("dump", "-l", "--pid", target.pid)[0], "30 threads like this")
    (shown,) = (line for line in lines if "progress" in line and "def " not in line)
    assert re.fullmatch(r"progress = {'done': \d+}", shown)

    target = lab.start("""
        def serve(state):
            os.write(1, b"%d" % os.getpid() + os.linesep.encode())
            block()
        ready()
        input()
        state = {"worker": 0}
        for state["worker"] in range(12):
            if os.fork() == 0: serve(state)
        block()
    """)
    print(file=target.stdin, flush=True)
    for _ in range(12):
        wait_for_state(int(target.stdout.readline()), "S")
    assert "[9 more values of state]" in lab.run("dump", "-l", "-s", "--pid", target.pid)[0]
