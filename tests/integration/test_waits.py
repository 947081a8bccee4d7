"""Why a thread waits, and who it waits for."""

import os
import signal
import subprocess

from harness import ALL, named, on, status_of, wait_for_state, wait_until

CROSSED = """
    def cross(first, second):
        with first:
            both.wait()
            with second:
                pass
    a, b, both = threading.Lock(), threading.Lock(), threading.Barrier(2)
    spawn("left", cross, a, b)
    spawn("right", cross, b, a)
    report_when_settled()
"""


def waits_of(process):
    """The kind of each thread's wait, the name of its holder, and the evidence."""
    names = {thread["tid"]: thread["name"] for thread in process["threads"]}
    waits = {thread["name"]: thread["waits_for"] for thread in process["threads"]}
    return {name: wait and (wait["kind"], names.get(wait["held_by"]), wait["evidence"]) for name, wait in waits.items()}


def deadlocks_of(process):
    names = {thread["tid"]: thread["name"] for thread in process["threads"]}
    return sorted(sorted(names[tid] for tid in cycle) for cycle in process["deadlocks"])


@on(*ALL, "3.13.0")
def test_each_wait_has_its_kind_and_its_holder_only_with_evidence(lab):
    target = lab.start("waiting_threads.py")
    process = lab.dump(target.pid)
    seen = waits_of(process)
    wanted = {name: tuple(wait) for name, wait in target.truth["waits"].items()}
    assert {name: seen[name] for name in wanted} == wanted
    assert deadlocks_of(process) == [["crossed 1", "crossed 2"], ["joined", "joiner"], ["reentering"]]
    for name, words in target.truth["details"].items():
        assert words in named(process["threads"], name)["waits_for"]["detail"], name
    assert named(process["threads"], "patient 1")["waits_for"]["timed"]


@on("3.8", "3.12", "3.14")
def test_a_deadlock_opens_the_text_with_its_source_lines(lab):
    target = lab.start(CROSSED)
    assert lab.verdict("--pid", target.pid).splitlines()[:3] == [
        "Deadlock: left → right → left",
        "  left waits for a lock held by right, at app.py:6 in cross: with second:",
        "  right waits for a lock held by left, at app.py:6 in cross: with second:",
    ]


@on("3.9", "3.12", "3.14")
def test_waits_outlast_a_stop_and_another_tracer(lab):
    target = lab.start('    spawn("timed", threading.Event().wait, 1e6)' + CROSSED)

    def check():
        process = lab.dump(target.pid)
        assert deadlocks_of(process) == [["left", "right"]]
        assert [waits_of(process)[name][0] for name in ("MainThread", "timed")] == ["sleep", "event"]

    target.send_signal(signal.SIGSTOP)
    wait_for_state(target.pid, "T")
    check()
    assert status_of(target.pid)["State"][0] == "T"
    target.send_signal(signal.SIGCONT)
    wait_until(lambda: deadlocks_of(lab.dump(target.pid)))
    lab.spawn("strace", "-f", "-o", os.devnull, "-p", target.pid)
    wait_until(lambda: status_of(target.pid)["TracerPid"] != "0" and deadlocks_of(lab.dump(target.pid)))
    wait_until(lambda: waits_of(lab.dump(target.pid))["timed"] == ("event", None, None))


@on("3.8", "3.12", "3.14")
def test_the_holder_of_the_gil_is_named(lab):
    target = lab.start("""
        import ctypes
        spawn("starved", work)
        ready()
        ctypes.PyDLL(None).pause()
    """)
    wait_until(lambda: waits_of(lab.dump(target.pid))["MainThread"] == ("sleep", None, None))
    wait_until(lambda: waits_of(lab.dump(target.pid))["starved"] == ("gil", "MainThread", "recorded"))
    assert "starved waits for the GIL held by MainThread" in lab.verdict("--pid", target.pid)


@on("3.9", "3.14", "3.14t")
def test_locks_that_change_hands_quickly_are_never_a_deadlock(lab):
    target = lab.start("""
        def take(first, second):
            while True:
                with gate:
                    with first:
                        with second:
                            pass
                with first:
                    time.sleep(0)
                with second:
                    time.sleep(0)
        def take_turns():
            while True:
                with shared:
                    time.sleep(0.0002)
        shared = threading.Lock()
        for number in range(3):
            spawn(f"turn {number}", take_turns)
        gate, a, b = threading.Lock(), threading.Lock(), threading.Lock()
        for number in range(4):
            spawn(str(number), take, *[a, b][::(-1) ** number])
        ready()
        block()
    """)
    dumps = [lab.dump(target.pid, *flags) for flags in [[], ["--blocking"]] * 30]
    assert not any(process["deadlocks"] for process in dumps)
    for thread in (thread for process in dumps for thread in process["threads"]):
        if thread["name"].startswith("turn") and thread["waits_for"] and thread["waits_for"]["kind"] == "lock":
            assert thread["frames"][-1]["line"] == 15, "it is not at the `with`"


@on("3.9", "3.12", "3.14")
def test_a_process_that_will_not_exit_names_the_thread_that_keeps_it(lab):
    target = lab.start("""
        threading.Thread(name="straggler", target=block).start()
        spawn("reporter", report_when_settled)
    """)
    verdict = lab.verdict("--pid", target.pid)
    assert verdict.startswith("MainThread waits for the end of straggler before the process exits")


def test_a_lock_that_came_through_a_fork_is_held_by_nobody_alive(lab):
    target = lab.start("""
        lock = threading.RLock()
        spawn("owner", lambda: block(lock.acquire()))
        settle()
        if os.fork() == 0:
            ready()
            lock.acquire()
        block()
    """)
    wait_until(lambda: "held by a thread that has ended" in lab.verdict("--pid", target.truth["pid"]))


def test_uninterruptible_sleep_is_the_verdict(lab):
    library = lab.compile(
        "#include <unistd.h>\nvoid stick(void) { if (!vfork()) pause(); }", "stick.so", "-shared", "-fPIC"
    )
    target = lab.start(f"""
        import ctypes
        ready()
        ctypes.PyDLL("{library}").stick()
    """)
    wait_for_state(target.pid, "D")
    process = lab.dump(target.pid)
    assert process["threads"][0]["waits_for"]["uninterruptible"]
    assert lab.verdict("--pid", target.pid).startswith("MainThread waits uninterruptibly for process ")


@on("3.9", "3.14")
def test_a_core_gives_the_same_verdict(lab):
    target = lab.start(CROSSED)
    live = lab.verdict("--pid", target.pid)
    subprocess.run(["gcore", "-o", lab.folder / "core", str(target.pid)], check=True, capture_output=True)
    assert lab.verdict("--core", f"core.{target.pid}") == live
    assert live.startswith("Deadlock")


@on("3.8", "3.12")
def test_a_deadlock_through_the_lock_of_a_log_handler(lab):
    target = lab.start("""
        import logging
        lock, both = threading.Lock(), threading.Barrier(2)
        class Account:
            def __str__(self):
                both.wait()
                with lock:
                    return "account"
        def update():
            with lock:
                both.wait()
                logging.error("updated")
        logging.basicConfig()
        spawn("logger", logging.error, "%s", Account())
        spawn("updater", update)
        report_when_settled()
    """)
    assert deadlocks_of(lab.dump(target.pid)) == [["logger", "updater"]]
