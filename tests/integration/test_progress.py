"""A dump tells threads and tasks that are stuck, or loop, from those that get somewhere."""

import time

import pytest
from hangs import judge, judge_until, settled
from harness import ALL, named, on

POOLS = "3.12+sqlalchemy+gunicorn+requests"


def progress_in(dump):
    return {thread["name"]: thread.get("loop", thread["progress"]) for thread in dump["processes"][0]["threads"]}


@on(*ALL)
def test_loops_are_told_from_progress(lab):
    target = lab.start("""
        def retry():
            while True:
                try: open("missing")
                except OSError: time.sleep(0.005)
        def beat():
            while True: time.sleep(0.005)
        def count():
            for number in range(1000, 10**9): time.sleep(0.005)
        class Meter:
            total = 0
            def tick(self): self.total += 1000
            def run(self):
                while True:
                    self.tick()
                    time.sleep(0.005)
        def gather(rows):
            while True:
                rows.append(None)
                time.sleep(0.005)
        spawn("retry", retry), spawn("beat", beat), spawn("count", count), spawn("meter", Meter().run)
        spawn("gather", gather, [])
        ready()
        block()
    """)
    truth = {"retry": "retries", "beat": "beats", "count": "moving", "meter": "moving", "gather": "moving"}
    dump = judge_until(lab, lambda dump: progress_in(dump) == {"MainThread": "none", **truth}, "--pid", target.pid)
    assert dump["status"] == "suspect" and dump["first"].startswith("Retries for ever, with the same variables: retry")


@on("3.8", "3.11", "3.14", "3.14t")
@pytest.mark.parametrize("body", ["pass", "is_done({'left': 3})"])
def test_a_loop_that_spins(lab, body):
    target = lab.start(f"""
        def is_done(state): return state["left"] == 0
        def drain():
            while True: {body}
        ready()
        drain()
    """)
    dump = judge_until(lab, lambda dump: progress_in(dump) == {"MainThread": "spins"}, "--pid", target.pid)
    assert dump["status"] == "suspect" and dump["first"].startswith("Spins with the same variables: MainThread runs")


@on("3.8", "3.11", "3.14", "3.14t")
@pytest.mark.parametrize(
    "loop",
    [
        "total = 0\nwhile True: total += 1",
        "for _ in range(10**12): pass",
        "while True: time.sleep(0.01)",
        "stop = threading.Event()\nwhile not stop.wait(0.01): pass",
        "import hashlib; hashlib.pbkdf2_hmac('sha256', b'a', b'b', 2**31 - 1)",
        "import queue\nwhile True:\n try: queue.Queue().get_nowait()\n except queue.Empty: time.sleep(0.01)",
        "zeros, buffer = open('/dev/zero', 'rb'), bytearray(1 << 16)\nwhile zeros.readinto(buffer): pass",
        "class Box: pass\na = Box(); a.b = Box(); a.b.c = Box(); a.b.c.steps = 0\nwhile True: a.b.c.steps += 1",
        "import timeit; timeit.timeit(lambda: None, number=10**12)",
    ],
    ids=["global", "for", "heartbeat", "timed wait", "long call", "empty queue", "copy", "deep counter", "timeit"],
)
def test_work_and_heartbeats_raise_no_alarm(lab, loop):
    dump = judge(lab, "--pid", lab.start("ready()\n" + loop).pid)
    assert dump["status"] == "healthy" and dump["first"].startswith("No sign of a hang: 1 thread ")


def test_a_thread_that_enters_a_long_call_during_the_look_has_moved(lab):
    target = lab.start("""
        import hashlib
        ready()
        time.sleep(1)
        hashlib.pbkdf2_hmac("sha256", b"a", b"b", 2**31 - 1)
    """)
    dump = judge(lab, "--pid", target.pid, "--for", 3)
    thread = dump["processes"][0]["threads"][0]
    assert dump["status"] == "healthy"
    assert thread["progress"] == ("moving" if thread["waits_for"] else "none")


@on("3.8", "3.11", "3.14")
def test_a_program_that_only_polls(lab):
    target = lab.start("ready()\nwhile not os.path.exists('done'): time.sleep(0.01)")
    dump = judge_until(lab, lambda dump: dump["status"] == "suspect", "--pid", target.pid)
    assert dump["first"].startswith("Keeps polling")


def test_a_pool_that_runs_a_heartbeat_and_a_consumer(lab):
    source = """
        import queue
        from concurrent.futures import ThreadPoolExecutor
        pool = ThreadPoolExecutor()
        pool.submit(lambda: threading.Event().wait(1000)), pool.submit(lambda: queue.Queue().get())
        report_when_settled()
    """
    assert settled(lab, source)["status"] == "healthy"


def test_a_wait_has_its_age(lab):
    target = lab.start("report_when_settled(since=time.monotonic())")
    asleep = time.monotonic()
    time.sleep(1)
    least = time.monotonic() - asleep
    thread = lab.dump(target.pid)["threads"][0]
    # A virtual machine's stolen time is not in the age.
    assert 0.7 * least <= thread["stuck_for"] <= time.monotonic() - target.truth["since"] + 0.05
    assert thread["progress"] is None
    assert "waits in a sleep, and has not run for " in lab.run("dump", "--pid", target.pid)[0]


def test_a_call_that_keeps_the_gil(lab):
    target = lab.start("""
        import re
        def validate(): re.match("(a+)+$", "a" * 60 + "b")
        def beat():
            while True: time.sleep(0.001)
        spawn("beat", beat)
        ready()
        validate()
    """)
    dump = judge_until(lab, lambda dump: dump["status"] == "suspect", "--pid", target.pid)
    assert dump["first"].startswith("Stays in one call: MainThread runs") and "beat waits for the GIL" in dump["first"]


TASKS = """
    import asyncio
    async def query(pool):
        while True:
            async with pool: await asyncio.sleep({hold})
    async def beat():
        while True: await asyncio.sleep(0.01)
    async def main():
        pool = asyncio.Semaphore(2)
        tasks = [asyncio.create_task(job) for job in (beat(), *(query(pool) for _ in range(6)))]
        await asyncio.sleep(0.05)
        ready()
        await asyncio.Event().wait()
    asyncio.run(main())
"""


@on("3.9", "3.14")
def test_tasks_that_are_stuck_on_a_loop_that_runs(lab):
    dump = judge(lab, "--pid", lab.start(TASKS.format(hold=1e6)).pid)
    assert dump["status"] == "suspect" and dump["first"].endswith("Behind them, 4 tasks wait for a semaphore")


@on("3.9", "3.14")
def test_tasks_that_take_turns(lab):
    assert judge(lab, "--pid", lab.start(TASKS.format(hold=0.02)).pid)["status"] == "healthy"


def test_a_wait_for_a_child_that_makes_progress(lab):
    target = lab.start("""
        import subprocess
        from concurrent.futures import ThreadPoolExecutor
        command = [sys.executable, "-c", "import support, time\\nfor _ in range(10**9): time.sleep(0.005)"]
        job = ThreadPoolExecutor().submit(lambda: subprocess.run(command))
        report_when_settled()
    """)
    dump = judge_until(lab, lambda dump: set(progress_in(dump).values()) == {"none"}, "--pid", target.pid)
    assert dump["status"] == "healthy" and dump["related"][0]["threads"][0]["progress"] == "moving"


@on(POOLS)
@pytest.mark.parametrize(
    "lease",
    [
        "with engine.connect(): block()",
        "with engine.begin(): block()",
        "connection = engine.raw_connection(); block()",
        "session = Session(engine); session.execute(sqlalchemy.text('select 1')); block()",
    ],
)
def test_the_holders_of_sqlalchemy_s_pool(lab, lease):
    source = f"""
        import sqlalchemy
        from sqlalchemy.orm import Session
        engine = sqlalchemy.create_engine(
            "sqlite:///shop.db", poolclass=sqlalchemy.QueuePool, pool_size=2, max_overflow=0, pool_timeout=1000)
        def charge():
            {lease}
        def done():
            with engine.connect() as connection: pass
            block()
        spawn("done", done), settle()
        holders = [spawn(f"holder-{{number}}", charge).native_id for number in range(2)]
        settle()
        for number in range(5): spawn(f"waiter-{{number}}", engine.connect)
        report_when_settled(holders=holders)
    """
    dump = settled(lab, source)
    assert [semaphore["holders"] for semaphore in dump["processes"][0]["semaphores"]] == [dump["holders"]]
    assert dump["first"].endswith("Behind them, 5 threads wait for a connection from SQLAlchemy's pool")


@on(POOLS)
@pytest.mark.parametrize("reply", [b"", b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n"], ids=["request", "body"])
def test_the_holder_of_urllib3_s_pool(lab, reply):
    source = f"""
        import requests, socket
        listener = socket.create_server(("127.0.0.1", 0))
        def serve():
            connection, _ = listener.accept()
            connection.recv(4096), connection.send({reply!r}), block()
        session = requests.Session()
        session.trust_env = False
        session.mount("http://", requests.adapters.HTTPAdapter(pool_maxsize=1, pool_block=True))
        def fetch(): session.get("http://%s:%d/" % listener.getsockname())
        spawn("server", serve)
        holder = spawn("holder", fetch)
        settle()
        spawn("waiter", fetch)
        report_when_settled(holder=holder.native_id)
    """
    dump = settled(lab, source)
    assert named(dump["processes"][0]["threads"], "waiter")["waits_for"]["held_by"] == dump["holder"]
    assert "holder waits in recv" in dump["first"] and "urllib3's pool" in dump["first"]


def test_threads_that_take_turns_with_the_gil_are_not_stuck(lab):
    target = lab.start("""
        go = threading.Event()
        def count():
            go.wait()
            for number in range(10**12): pass
        for _ in range(80): spawn("count", count)
        ready()
        go.set()
        block()
    """)

    def waiters_in(dump):
        return [each for each in dump["processes"][0]["threads"] if (each["waits_for"] or {}).get("kind") == "gil"]

    dump = judge_until(lab, lambda dump: len(waiters_in(dump)) > 60, "--pid", target.pid)
    assert "none" not in {thread["progress"] for thread in waiters_in(dump)}
