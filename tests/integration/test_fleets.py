"""Many processes under --subprocesses: those that sleep and are not read, and those that live only for a moment."""

import json
import re
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest
from harness import SAMPLER, SERVERS, Stacks, on, wait_until
from native_lab import without_perf_events
from test_sleep_watch import PROBE
from test_stalls import stalls_in

BRIEF = re.compile(r"come and gone before they could be read: ([\d,]+)")

with_and_without_perf = pytest.mark.parametrize("filtered", [False, True], ids=["perf", "seccomp"])


def under(lab, filtered):
    return [without_perf_events(lab, "SECCOMP_RET_KILL_PROCESS")] if filtered else []


def has_perf(lab, filtered=False):
    return not filtered and subprocess.run([lab.compile(PROBE, "probe")], check=False).returncode == 0


class Recording:
    """A sampler under strace, which shows when it reads the target."""

    def __init__(self, lab, pid, *flags, filtered=False):
        self.lab, self.trace = lab, lab.folder / "trace"
        strace = ["strace", "-D", "-e", "trace=process_vm_readv", "-s", "0", "-o", self.trace]
        command = [*strace, *under(lab, filtered), SAMPLER, "-v", "-s", "-r", 100, "-o", "out.folded", "--pid", pid]
        self.sampler = lab.spawn(*command, *flags)
        assert any("runs CPython" in line for line in self.sampler.stderr)

    def stacks(self):
        (self.lab.folder / "out.folded").unlink(missing_ok=True)
        self.sampler.send_signal(signal.SIGUSR1)
        wait_until((self.lab.folder / "out.folded").exists)
        return self.lab.recorded()

    def await_no_reads(self):
        """Until ticks pass, and nothing is read."""

        def is_quiet():
            before = self.trace.read_text().count("process_vm_readv"), self.stacks().total()
            time.sleep(0.3)
            return self.stacks().total() > before[1] and self.trace.read_text().count("process_vm_readv") == before[0]

        wait_until(is_quiet)


@on("3.9", "3.12", "3.14t")
@with_and_without_perf
def test_a_sleeping_process_is_not_read_and_every_change_is_seen(lab, filtered):
    script = """
        def at_first(): sys.stdin.readline()
        def in_new_thread(): sys.stdin.readline(), woken_alone()
        def woken_alone():
            sys.stdin.readline()
            threading.current_thread().name = "renamed"
            after_renaming()
        def after_renaming():
            sys.stdin.readline()
            spawn("successor", in_successor)
        def in_successor():
            sys.stdin.readline()
            os.execv(sys.executable, [sys.executable, sys.argv[0], "again"])
        def after_exec(): sys.stdin.readline()
        if sys.argv[1:]: after_exec(), os._exit(0)
        ready(), at_first(), spawn("new", in_new_thread), block()
    """
    target = lab.start(script)
    recording = Recording(lab, target.pid, "-t", filtered=filtered)
    for step in ("at_first", "in_new_thread", "woken_alone", "after_renaming", "in_successor", "after_exec"):
        wait_until(lambda step=step: recording.stacks().holding(step))
        recording.await_no_reads()
        before = recording.stacks()
        wait_until(lambda step=step, before=before: recording.stacks().holding(step) > before.holding(step) + 3)
        if step == "after_renaming":
            assert any(stack[0].startswith("renamed") for stack in before)
        print(file=target.stdin, flush=True)
    assert recording.sampler.wait(20) == 0


def test_a_sleeping_process_has_no_cpu_time_and_no_gil(lab):
    target = lab.start("""
        def busy(): work(0.3)
        def rest(): ready(), block()
        ready(), sys.stdin.readline(), busy(), rest()
    """)
    samplers = {mode: ["-s", "-r", 100, "--mode", mode, "--pid", target.pid] for mode in ("cpu", "gil")}
    for mode, flags in samplers.items():
        samplers[mode] = lab.spawn(SAMPLER, "-v", "-o", f"{mode}.folded", *flags)
        assert any("runs CPython" in line for line in samplers[mode].stderr)
    time.sleep(0.3)
    print(file=target.stdin, flush=True)
    target.stdout.readline()
    time.sleep(0.5)
    for mode, sampler in samplers.items():
        sampler.send_signal(signal.SIGINT)
        assert sampler.wait(20) == 0
        stacks = Stacks.parse((lab.folder / f"{mode}.folded").read_text())
        assert stacks.holding("busy") > 0
        assert stacks.holding("block") <= 5


def test_tasks_of_a_sleeping_process(lab):
    target = lab.start("""
        import asyncio
        async def parked(): await asyncio.Event().wait()
        async def late(): await asyncio.Event().wait()
        async def main():
            tasks = [asyncio.create_task(parked()) for _ in range(5)]
            await asyncio.sleep(0)
            asyncio.get_running_loop().add_reader(0, lambda: (os.read(0, 9), tasks.append(asyncio.create_task(late()))))
            ready()
            await asyncio.Event().wait()
        asyncio.run(main())
    """)
    recording = Recording(lab, target.pid, "--tasks")
    recording.await_no_reads()
    print(file=target.stdin, flush=True)
    wait_until(lambda: recording.stacks().holding("late"))
    recording.await_no_reads()
    stacks = recording.stacks()
    assert stacks.holding("parked") == pytest.approx(5 * stacks.holding("main"), abs=30)
    assert stacks.holding("late") > 3


def test_a_stall_in_a_sleeping_process_keeps_its_length(lab):
    script = lab.script("""
        import asyncio
        async def main(): time.sleep(1.5)
        asyncio.run(main())
    """)
    summary = lab.record("-s", "--stalls", "500ms", "-r", 100, "--", lab.python, script).summary
    assert max(length for _, length, stack in stalls_in(summary) if "main" in stack) >= 1000


@on(SERVERS)
def test_idle_gunicorn_workers_are_seen_to_serve(lab):
    (lab.folder / "site_app.py").write_text(
        "import time\n"
        "def wsgi(environ, start):\n"
        "    time.sleep(0.5 if environ['PATH_INFO'] == '/slow' else 0)\n"
        "    start('200 OK', [])\n"
        "    return []\n"
        "import support\n"
    )
    with socket.create_server(("127.0.0.1", 0)) as listener:

        def request(path):
            with socket.create_connection(listener.getsockname(), timeout=20) as client:
                client.sendall(f"GET {path} HTTP/1.0\r\n\r\n".encode())
                assert b"200" in client.recv(100)

        flags = ["--preload", "--workers", 4, "--bind", f"fd://{listener.fileno()}", "site_app:wsgi"]
        server = lab.spawn(lab.python, "-m", "gunicorn", *flags, pass_fds=[listener.fileno()])
        request("/")
        wait_until(lambda: len(Path(f"/proc/{server.pid}/task/{server.pid}/children").read_text().split()) == 4)
        recording = Recording(lab, server.pid)
        recording.await_no_reads()
        request("/slow")
        assert recording.stacks().holding("wsgi") > 0


FORKS = """
    def child(): time.sleep(float(os.environ["LIFE"]))
    def fork_all():
        for _ in range(100): os.waitpid(os.fork() or (child(), os._exit(0)), 0)
    ready(), sys.stdin.readline()
    fork_all()
    ready(), block()
"""


def record_forks(lab, life, *flags, **options):
    target = lab.start(FORKS, LIFE=life)
    sampler = lab.record_in_background("-s", "-t", "-o", "out.pb.gz", "--pid", target.pid, *flags, **options)
    # The recording begins a moment after the attach, and a child that ends before that is no part of it.
    wait_until(lambda: "sigtimedwait" in Path(f"/proc/{sampler.pid}/wchan").read_text())
    print(file=target.stdin, flush=True)
    target.stdout.readline()
    sampler.send_signal(signal.SIGINT)
    summary = sampler.stderr.read()
    assert sampler.wait(20) == 0
    roots = {stack[0] for stack in lab.recorded() if stack[0].startswith("process ")}
    return roots - {f"process {target.pid}"}, summary


@pytest.mark.parametrize("life", ["0", "0.02"])
def test_each_fork_is_sampled_or_counted(lab, life):
    sampled, summary = record_forks(lab, life, "-r", 50)
    unread = int((BRIEF.findall(summary) or ["0"])[-1])
    if has_perf(lab):
        assert len(sampled) + unread == 100
    assert len(sampled) + unread <= 100
    assert (unread if life == "0" else len(sampled)) > 0 or "neither sampled nor counted" in summary
    assert ("as a fork" in summary) >= bool(sampled)
    assert BRIEF.findall(lab.run("report", "out.pb.gz")[0]) == BRIEF.findall(summary)[-1:]


def test_forks_that_cannot_be_counted_are_mentioned(lab):
    command = [lab.python, lab.script("for _ in range(100): os.waitpid(os.fork() or os._exit(0), 0)\nwork(0.3)")]
    summary = lab.record("-s", "-r", 20, "--", *command, under=under(lab, True)).summary
    assert "neither sampled nor counted: a seccomp filter forbids perf_event_open" in summary


@on("3.9", "debian")
def test_a_dump_searches_once_for_all_forks(lab):
    """Debian's interpreter is not position-independent: only the kernel's random bytes tell an exec from a fork."""
    target = lab.start("""
        def forked(): os.write(written, b"."), block()
        def replaced(): os.write(int(sys.argv[1]), b"."), block()
        if sys.argv[1:]: replaced()
        reading, written = os.pipe()
        os.set_inheritable(written, True)
        for _ in range(3): os.fork() or forked()
        os.fork() or os.execv(sys.executable, [sys.executable, sys.argv[0], str(written)])
        for _ in range(4): os.read(reading, 1)
        ready(), block()
    """)
    out, err = lab.run("dump", "-v", "-s", "--json", "--pid", target.pid)
    names = [frame["function"] for p in json.loads(out)["processes"] for frame in p["threads"][0]["frames"]]
    assert (names.count("forked"), names.count("replaced"), err.count("as a fork")) == (3, 1, 3)
