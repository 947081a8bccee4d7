"""The tags `state` and `holder`, and what the views make of them."""

import json
import re
from pathlib import Path

import pytest
from harness import ALL, on
from native_lab import without_perf_events
from tags import record_tags, shares

EACH_STATE = """
    import asyncio, concurrent.futures, fcntl, queue, socket, subprocess
    lock, pair, server = threading.Lock(), socket.socketpair(), socket.create_server(("127.0.0.1", 0))
    def computes(): work()
    def locks():
        with lock: pass
    def locks_a_file(): fcntl.flock(open(__file__), fcntl.LOCK_EX)
    def takes_a_permit(): threading.Semaphore(0).acquire()
    def receives(): pair[0].recv(1)
    def sleeps(): block()
    def joins(): sleeper.join()
    def gets(): queue.SimpleQueue().get()
    def runs_a_child(): subprocess.run(["sleep", "1000"])
    def accepts(): server.accept()
    def loops(): asyncio.new_event_loop().run_forever()
    lock.acquire()
    held = open(__file__)
    fcntl.flock(held, fcntl.LOCK_EX)
    sleeper = spawn("sleeper", sleeps)
    for function in locks, locks_a_file, takes_a_permit, receives, joins, gets, runs_a_child, accepts, loops:
        spawn(function.__name__, function)
    pool = concurrent.futures.ThreadPoolExecutor(1)
    pool.submit(int).result()
    settle()
    ready()
    computes()
"""
STATES = {
    "locks": "lock",
    "locks_a_file": "lock",
    "takes_a_permit": "lock",
    "receives": "io",
    "sleeps": "sleep",
    "joins": "wait",
    "gets": "wait",
    "runs_a_child": "wait",
    "accepts": "idle",
    "loops": "idle",
    "_worker": "idle",
}

HOG = """
    import socket
    ours, theirs = socket.socketpair()
    def hog(): work()
    def query():
        theirs.send(b"x")
        ours.recv(1)
    spawn("hog", hog)
    ready()
    while True: query()
"""


def assert_each_state(stacks):
    for function, state in STATES.items():
        assert shares(stacks, "state", function) == {state: 100}, function
    assert set(shares(stacks, "state", "computes")) <= {"cpu", "run-queue"}


@on(*ALL)
def test_each_state(lab):
    assert_each_state(record_tags(lab, "--pid", lab.start(EACH_STATE).pid, "-d", 0.1, keys=["state"]))


@pytest.mark.parametrize("flag", ["--native", "--blocking", "--subprocesses"])
def test_states_with_other_flags(lab, flag):
    stacks = record_tags(lab, "--pid", lab.start(EACH_STATE).pid, "-d", 0.3, flag, keys=["state"])
    for function, state in STATES.items():
        assert shares(stacks, "state", function)[state] > 90, function


def test_states_where_perf_events_are_refused(lab):
    pid = lab.start(EACH_STATE).pid
    assert_each_state(
        record_tags(
            lab,
            "--pid",
            pid,
            "-d",
            0.2,
            keys=["state"],
            under=[without_perf_events(lab, "(SECCOMP_RET_ERRNO | EPERM)")],
        )
    )


@on("3.8", "3.12", "3.15")
@pytest.mark.parametrize("has_perf_events", [True, False])
def test_a_wait_for_the_gil_is_not_io_and_is_blamed_on_its_holder(lab, has_perf_events):
    under = () if has_perf_events else [without_perf_events(lab, "(SECCOMP_RET_ERRNO | EPERM)")]
    summary = lab.run("--pid", lab.start(HOG).pid, "-d", 0.7, "-o", "saved.pb.gz", under=under)[1]
    states = shares(lab.report("saved.pb.gz", "--group", "state"), "state", "query")
    # On a busy machine, `query` runs on while `hog` waits for a CPU.
    assert states["gil"] > 15 and states["io"] + states["sleep"] + states["wait"] + states["lock"] < 2
    blamed = lab.report("saved.pb.gz", "--blame", "--thread", "MainThread")
    assert blamed.holding("hog") > 0.5 * blamed.total() and blamed.holding("query") == 0
    assert "Time by state: " in summary


@pytest.mark.alone
@pytest.mark.parametrize("has_perf_events", [True, False])
def test_time_on_a_cpu_and_in_the_queue_is_what_the_scheduler_counts(lab, has_perf_events):
    # One thread keeps the core busy without the GIL, so that the other often has to wait for it after a sleep.
    target = lab.start("""
        import hashlib
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        block_of_zeros = bytes(1 << 24)
        def digest():
            while True: hashlib.sha256(block_of_zeros)
        def naps():
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
            while True: time.sleep(0.002)
        threads = {name: spawn(name, function).native_id for name, function in zip("abc", [digest, digest, naps])}
        ready(threads=threads)
        block()
    """)

    def counted():
        files = {
            name: Path(f"/proc/{target.pid}/task/{tid}/schedstat") for name, tid in target.truth["threads"].items()
        }
        return {name: list(map(int, file.read_text().split()[:2])) for name, file in files.items()}

    under = () if has_perf_events else [without_perf_events(lab, "(SECCOMP_RET_ERRNO | EPERM)")]
    before = counted()
    lab.run("--pid", target.pid, "-d", 3, "-o", "saved.pb.gz", under=under)
    for name, (on_cpu, queued) in counted().items():
        states = shares(lab.report("saved.pb.gz", "--group", "state", "--thread", name), "state")
        assert states["cpu"] == pytest.approx((on_cpu - before[name][0]) / 3e7, abs=12), name
        assert states["run-queue"] == pytest.approx((queued - before[name][1]) / 3e7, abs=12), name


@on("3.8", "3.12", "3.14t")
@pytest.mark.parametrize("way", ["with", "acquire"])
def test_a_wait_for_a_lock_is_blamed_on_the_line_that_holds_it(lab, way):
    target = lab.start(f"""
        lock = threading.Lock() if {way == "with"} else threading.RLock()
        def rebuild(): block()
        def with_():
            with lock: rebuild()
        def acquire():
            lock.acquire()
            rebuild()
        def reader():
            with lock: pass
        def stranger(): never.acquire()
        never = threading.Lock()
        never.acquire()
        spawn("keeper", with_ if {way == "with"} else acquire)
        settle()
        spawn("reader", reader), spawn("stranger", stranger)
        report_when_settled()
    """)
    lab.run("--pid", target.pid, "-d", 0.1, "-o", "saved.html")
    lab.run("report", "saved.html", "saved.html", "-o", "merged.pb.gz")
    blamed = lab.report("merged.pb.gz", "--blame", "--focus", "reader")
    assert blamed.holding("rebuild") == blamed.total() > 0
    assert list(lab.report("merged.pb.gz", "--blame", "--focus", "stranger")) == [("<holder not known>",)]
    summary = lab.run("report", "merged.pb.gz", "--focus", "reader")[0]
    assert re.search(r"selected code waits 100% of its time for a lock, held by block \(support.py:\d+\)\.", summary)


@on("3.9", "3.14")
def test_the_states_of_tasks(lab):
    target = lab.start("""
        import asyncio, socket
        async def keeps(lock):
            async with lock: await sleeps()
        async def sleeps(): await asyncio.sleep(1e6)
        async def locks(lock):
            async with lock: pass
        async def gets(): await asyncio.Queue().get()
        async def receives():
            pair = socket.socketpair()
            reader, writer = await asyncio.open_connection(sock=pair[0])
            await reader.read(1)
        async def serves(): await (await asyncio.start_server(print, "127.0.0.1", 0)).serve_forever()
        async def next_in_line(): pass
        async def blocks():
            lock = asyncio.Lock()
            tasks = list(map(asyncio.ensure_future, [keeps(lock), locks(lock), gets(), receives(), serves()]))
            await asyncio.sleep(0.3)
            tasks.append(asyncio.ensure_future(next_in_line()))
            report_when_settled()
        asyncio.run(blocks())
    """)
    lab.run("--pid", target.pid, "--tasks", "-d", 0.1, "-o", "saved.pb.gz")
    stacks = lab.report("saved.pb.gz", "--group", "state")
    expected = {
        "sleeps": "sleep",
        "locks": "lock",
        "gets": "wait",
        "receives": "io",
        "serves": "idle",
        "blocks": "sleep",
    }
    for function, state in {**expected, "next_in_line": "run-queue"}.items():
        assert shares(stacks, "state", function) == {state: 100}, function
    blamed = lab.report("saved.pb.gz", "--blame")
    assert blamed.holding("keeps") == blamed.total() > 0


def test_threads_that_sleep_beside_one_that_computes_are_no_cause(lab):
    target = lab.start("for number in range(3): spawn(f'heartbeat-{number}', block)\nsettle(), ready(), work()")
    summary = lab.run("--pid", target.pid, "-d", 0.3, "-o", "saved.pb.gz")[1]
    assert "Time by state: sleep 7" in summary and "in a sleep" not in summary


IDLE_POOL = """
    import concurrent.futures
    pool = concurrent.futures.ThreadPoolExecutor(3)
    list(pool.map(time.sleep, [0.05] * 3))
    report_when_settled()
"""


def test_every_view_leaves_out_the_same_idle_samples(lab):
    pid = lab.start(IDLE_POOL).pid
    for flags, share in ((), "100.0%"), (("--idle",), "25.0%"):
        summary = lab.run("--pid", pid, "-d", 0.1, "-o", "saved.pb.gz", *flags)[1]
        report = lab.run("report", "saved.pb.gz", *flags)[0]
        top = lab.run("top", "--pid", pid, "-d", 0.1, *flags)[0]
        for text in summary, report, top:
            assert re.search(rf"(?m)^ *{share} .*{share} .* block \(", text), text
            assert ("idle" in text.replace("idle 75.0%", "").replace("idle    ", "")) == (not flags), text
        lab.run("report", "saved.pb.gz", "-o", "copy.pb.gz")
        changes = json.loads(lab.run("diff", "saved.pb.gz", "copy.pb.gz", "-f", "json", *flags)[0])["functions"]
        assert {f"{change['after']:.1f}%" for change in changes if change["function"] == "block"} == {share}
        assert shares(lab.report("saved.pb.gz", "--group", "state"), "state") == {"idle": 75, "sleep": 25}
    assert "_worker" in lab.run("report", "saved.pb.gz", "--where", "state=idle")[0]


def test_a_baseline_without_states_is_compared_with_all_samples(lab):
    lab.run("--pid", lab.start(IDLE_POOL).pid, "-d", 0.3, "-o", "new.pb.gz", "-o", "old.folded")
    out, err = lab.run("diff", "old.folded", "new.pb.gz", "-f", "json")
    assert {round(change["after"] - change["before"]) for change in json.loads(out)["functions"]} == {0}
    assert "not every run has states" in err


def test_top_shows_a_stuck_thread_before_any_number_of_others(lab):
    target = lab.start("""
        import concurrent.futures
        pool = concurrent.futures.ThreadPoolExecutor(20)
        list(pool.map(time.sleep, [0.1] * 20))
        for number in range(20): spawn(f"sleeper-{number}", block)
        lock = threading.Lock()
        lock.acquire()
        def export(): lock.acquire()
        spawn("exporter", export)
        report_when_settled()
    """)
    snapshot = lab.run("top", "--pid", target.pid, "-d", 0.5, "--rows", 30)[0]
    rows = snapshot.split("now in")[1].split("\n\n")[0].splitlines()[1:]
    assert re.search(r"exporter +lock 0\.\d s +export ", rows[0])
    assert [re.search(" (sleep|idle) ", row)[1] for row in rows[1:]] == ["sleep"] * 21 + ["idle"] * 8
