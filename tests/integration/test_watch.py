"""`watch` writes one incident for each cause, and nothing while all is well."""

import json
import os
import re
import signal

import pytest
from harness import SAMPLER, functions_of, on, status_of, wait_until
from manual import code_block, yaml_script
from test_requests import NEW


def incidents(lab):
    found = sorted((lab.folder / "incidents").glob("*/incident.json"))
    return [{**json.loads(path.read_text()), "folder": path.parent} for path in found]


def watch(lab, pid, *flags):
    """Returns once the process is being sampled."""
    watcher = lab.spawn(SAMPLER, "-v", "watch", "--pid", pid, "-o", "incidents", *flags)
    assert any("runs CPython" in line for line in watcher.stderr)
    return watcher


def finish(lab, watcher, count=1):
    """The incidents, once there are that many and the watch has ended."""
    wait_until(lambda: len(incidents(lab)) >= count, seconds=40)
    watcher.terminate()
    watcher.communicate(timeout=30)
    assert watcher.returncode == 0
    return incidents(lab)


def run(lab, source, *flags, exits=0):
    lab.run("watch", "-o", "incidents", *flags, "--", lab.python, lab.script(source), exits=exits)
    return incidents(lab)


def last_functions(incident):
    (process,) = json.loads((incident["folder"] / "dump.json").read_text())["processes"]
    return functions_of(process["threads"][0])


def test_nothing_is_written_while_all_is_well(lab):
    source = """
        import subprocess
        for _ in range(5):
            if not os.fork(): work(0.1), os._exit(0)
            os.wait()
            subprocess.run(["false"]), [os.system("false") for _ in range(30)]
        if not os.fork(): work(0.2), os.execvp("sh", ["sh", "-c", "sleep 1; exit 3"])
        os.wait()
    """
    assert run(lab, source) == [] and os.listdir(lab.folder / "incidents") == []


@on("3.8", "3.14")
def test_a_killed_worker_leaves_its_last_stack_and_its_profile(lab):
    source = """
        def convert(): work(0.6), os.kill(os.getpid(), 9)
        if not (worker := os.fork()): convert()
        Path("worker").write_text(str(worker))
        time.sleep(0.3)
        os.waitid(os.P_PID, worker, os.WEXITED | os.WNOWAIT)
        time.sleep(0.5)
    """
    (incident,) = run(lab, source, "--on-incident", 'ls "$1" > listed')
    assert (incident["reason"], incident["signal"], incident["status"]) == ("death", 9, None)
    assert incident["pid"] == int((lab.folder / "worker").read_text()) and incident["resident_bytes"] > 1 << 20
    assert incident["summary"].startswith(f"Process {incident['pid']} was killed by SIGKILL. Last seen: MainThread")
    assert (incident["folder"] / "dump.txt").read_text().startswith(incident["summary"])
    assert "convert" in last_functions(incident)
    assert lab.report(incident["folder"] / "profile.pb.gz").holding("convert") > 0
    files = ["dump.json", "dump.txt", "incident.json", "profile.pb.gz", "report.html"]
    assert (lab.folder / "listed").read_text().split() == files
    assert "in convert" in lab.run("dump", "--merge", incident["folder"] / "dump.json")[0]


def test_a_command_keeps_its_status_and_its_stack_from_before_the_shutdown(lab):
    (incident,) = run(
        lab, "import atexit\natexit.register(work, 0.3)\ndef load(): work(0.5), sys.exit(7)\nload()", exits=7
    )
    assert (incident["signal"], incident["status"]) == (None, 7) and "load" in last_functions(incident)


def test_a_signal_that_ends_the_watch_is_no_incident(lab):
    watcher = lab.spawn(
        SAMPLER, "watch", "-o", "incidents", "--", lab.python, lab.script("work(0.3), ready(), block()")
    )
    watcher.stdout.readline()
    watcher.terminate()
    assert watcher.wait(30) == 128 + signal.SIGTERM and incidents(lab) == []


def test_a_command_that_fails_before_its_first_sample(lab):
    lab.run("watch", "-o", "incidents", "--", lab.python, "-S", "-c", "import os; os._exit(3)", exits=3)
    assert [(incident["reason"], incident["status"]) for incident in incidents(lab)] == [("death", 3)]


def test_a_pool_that_dismisses_its_idle_workers(lab):
    source = """
        import multiprocessing
        pool = multiprocessing.get_context("fork").Pool(2)
        time.sleep(1)
        pool._worker_handler._state = "TERMINATE"
        for worker in multiprocessing.active_children(): worker.terminate()
        time.sleep(0.5)
        os._exit(0)
    """
    assert run(lab, source) == []


def test_a_crash_just_after_a_child_s_has_its_own_incident(lab):
    source = """
        if not os.fork(): work(0.5), os._exit(3)
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT), work(0.5), os.kill(os.getpid(), 9)
    """
    assert len(run(lab, source, exits=137)) == 2


def test_an_old_hang_hides_neither_a_new_one_nor_a_stall(lab):
    target = lab.start("""
        import asyncio
        def first(lock):
            with lock, lock: pass
        def second(lock):
            with lock, lock: pass
        async def resize(): time.sleep(1e6)
        spawn("first", first, threading.Lock()), ready(), sys.stdin.readline()
        spawn("second", second, threading.Lock()), sys.stdin.readline()
        asyncio.run(resize())
    """)
    watcher = watch(lab, target.pid, "--stuck", 1)
    for count in 1, 2:
        wait_until(lambda count=count: len(incidents(lab)) == count)
        print(file=target.stdin, flush=True)
    first, second, third = (incident["summary"] for incident in finish(lab, watcher, 3))
    assert (first, second) == ("Deadlock: first → first", "Deadlock: second → second") and "in resize" in third


CRASHES = """
    for number in range(4):
        if not (worker := os.fork()): work(0.5), os._exit({status})
        os.waitid(os.P_PID, worker, os.WEXITED | os.WNOWAIT)
        time.sleep(0.3)
"""


def test_workers_that_crash_in_the_same_way_are_one_incident(lab):
    assert len(run(lab, CRASHES.format(status=3))) == 1


def test_the_folder_has_a_bound_that_earlier_runs_count_against(lab):
    for name in "20200101T000000Z-death-1", "notes":
        (lab.folder / "incidents" / name).mkdir(parents=True)
        (lab.folder / "incidents" / name / "incident.json").write_text('{"status": 0}')
    found = run(lab, CRASHES.format(status="number + 1"), "--keep", 2)
    assert sorted(incident["status"] for incident in found) == [0, 3, 4] and found[-1]["folder"].name == "notes"


def test_a_deadlock_across_processes_is_one_incident(lab):
    target = lab.start("""
        import socket
        ends = socket.socketpair()
        child = os.fork()
        ends[not child].close()
        if child: ready()
        ends[bool(child)].recv(1)
    """)
    lab.run("watch", "--pid", target.pid, "-o", "incidents", "--duration", 4, "--last", 1)
    (incident,) = incidents(lab)
    assert incident["reason"] == "hung" and incident["summary"].startswith("Deadlock: MainThread of process")


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("import asyncio\nasync def resize(): block()\nready(), asyncio.run(resize())", "One step of an event loop"),
        ("import re\nready(), re.match('(a+)+$', 'a' * 60 + 'b')", "One hold of the GIL"),
    ],
)
def test_a_stall_is_reported_while_it_lasts(lab, source, words):
    (incident,) = finish(lab, watch(lab, lab.start(source).pid, "--stuck", "0.5"))
    assert incident["reason"] == "stuck" and words in (incident["folder"] / "dump.txt").read_text()


@on(NEW)
def test_requests_that_pile_up_behind_one_lock_are_one_incident(lab):
    target = lab.start("""
        import flask
        app, cache = flask.Flask("shop"), threading.Lock()
        def refresh():
            with cache: time.sleep(1e6)
        @app.get("/orders/<number>")
        def order(number):
            with cache: pass
        spawn("refresher", refresh)
        ready()
        for number in range(6):
            spawn("client", app.test_client().get, f"/orders/{number}")
            time.sleep(0.4)
        block()
    """)
    lab.run("watch", "--pid", target.pid, "-o", "incidents", "--stuck", 1, "--duration", 4)
    (incident,) = incidents(lab)
    assert incident["reason"] == "stuck" and "in refresh: with cache" in incident["summary"]
    assert "GET /orders/<number> has lasted" in (incident["folder"] / "dump.txt").read_text()


@on(NEW)
def test_a_request_that_is_stuck_in_an_await(lab):
    target = lab.start("""
        import asyncio, fastapi, socket, uvicorn
        app, listener = fastapi.FastAPI(), socket.create_server(("127.0.0.1", 0))
        @app.get("/export")
        async def export():
            ready()
            await asyncio.Event().wait()
        client = socket.create_connection(listener.getsockname())
        client.send(b"GET /export HTTP/1.1\\r\\nHost: shop\\r\\n\\r\\n")
        uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])
    """)
    (incident,) = finish(lab, watch(lab, target.pid, "--stuck", 1))
    assert incident["reason"] == "stuck" and "in GET /export waits for an event" in incident["summary"]


@on(NEW)
def test_ci_is_told_which_test_hangs(lab):
    (lab.folder / "test_shop.py").write_text(
        "import support\ndef test_quick(): pass\ndef test_checkout(): support.block()"
    )
    watcher = lab.spawn(SAMPLER, "watch", "-o", "incidents", "--stuck", 1, "--", lab.python, "-m", "pytest", "-q")
    assert any("Stuck for" in line and "test test_shop.py::test_checkout" in line for line in watcher.stderr)


def test_memory_is_reported_once(lab):
    target = lab.start("ready(), sys.stdin.readline()\nrows = b'x' * (200 << 20)\nos.fork(), os.fork(), block()")
    watcher = watch(lab, target.pid, "--memory", "150M")
    print(file=target.stdin, flush=True)
    (incident,) = finish(lab, watcher)
    assert incident["reason"] == "memory" and incident["resident_bytes"] > 150 << 20
    assert incident["summary"].endswith("of resident memory, past the limit of 150 MiB")


def test_an_incident_for_memory_has_the_holder_and_the_line(lab):
    target = lab.start("""
        KEPT = []
        def remember(): KEPT.append(b"x" * (1 << 20))
        ready(), sys.stdin.readline()
        for _ in range(400): remember(), time.sleep(0.02)
        block()
    """)
    watcher = watch(lab, target.pid, "--memory", "40M")
    print(file=target.stdin, flush=True)
    (incident,) = finish(lab, watcher)
    assert "MiB: __main__.KEPT\n" in (incident["folder"] / "dump.txt").read_text()
    for name in "memory.pb.gz", "memory.html":
        stacks = lab.report(incident["folder"] / name)
        assert stacks.holding("remember") > 0.8 * stacks.total() > 10_000


def test_a_signal_asks_for_an_incident_with_only_the_last_stretch(lab):
    target = lab.start("""
        def early(): ready(), sys.stdin.readline(), time.sleep(0.5)
        def late(): time.sleep(2.5), ready(), block()
        early(), late()
    """)
    watcher = watch(lab, target.pid, "--last", "0.6")
    print(file=target.stdin, flush=True)
    target.stdout.readline()
    watcher.send_signal(signal.SIGUSR1)
    (incident,) = finish(lab, watcher)
    stacks = lab.report(incident["folder"] / "profile.pb.gz")
    assert incident["reason"] == "asked" and stacks.holding("late") == stacks.total() > 0


@pytest.mark.parametrize("language", ["ini", "yaml"])
def test_the_guide_s_unit_and_sidecar_report_the_death_of_their_service(lab, language):
    target = lab.start("ready(), block()")
    block = code_block("guides/hangs.md", language)
    if language == "ini":
        script = re.search(r"(?s)ExecStart=/bin/sh -c '(.*?)'", block)[1].replace("$$", "$")
    else:
        script = yaml_script(block, "command:")
    for name in "systemctl", "pgrep":
        (lab.folder / name).write_text(f"#!/bin/sh\necho {target.pid}")
        (lab.folder / name).chmod(0o755)
    (lab.folder / "incidents").mkdir()
    variables = {"PATH": f"{lab.folder}:{SAMPLER.parent}:{os.environ['PATH']}", "STATE_DIRECTORY": "."}
    watcher = lab.spawn("sh", "-c", "cd incidents\n" + script, env=variables)
    # The first incident shows that it samples. Until it takes signals, SIGUSR1 would end it.
    wait_until(
        lambda: int(status_of(watcher.pid)["SigBlk"], 16) >> signal.SIGTERM - 1 & 1
        and "pystack" in status_of(watcher.pid)["Name"]
    )
    watcher.send_signal(signal.SIGUSR1)
    wait_until(lambda: incidents(lab))
    target.kill()
    assert watcher.wait(30) == 0
    assert sorted(incident["reason"] for incident in incidents(lab)) == ["asked", "death"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ([], "-o DIR"),
        (["-o", "file/incidents"], "cannot create the folder"),
        (["-o", "incidents", "--memory", "lots"], "a size such as 2G"),
        (["-o", "incidents", "--memory", "500"], "a size such as 2G"),
        (["-o", "incidents", "--on-incident", "tar c | upload"], '"$1"'),
    ],
)
def test_wrong_usage_is_refused_before_anything_is_watched(lab, flags, words):
    (lab.folder / "file").touch()
    assert words in lab.run("watch", "--pid", os.getpid(), *flags, exits=2)[1]
