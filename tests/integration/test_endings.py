"""No signal that can be caught, and no stream that nobody reads, costs a recording."""

import contextlib
import fcntl
import os
import pty
import re
import resource
import signal
import termios
from pathlib import Path

import pytest
from harness import SAMPLER, Stacks, status_of, wait_until

# By signal(7): what cannot be caught, what ends no process, and what has another meaning for us.
NOT_ENDING = {"KILL", "STOP", "TSTP", "TTIN", "TTOU", "CONT", "CHLD", "URG", "WINCH", "USR1", "PIPE", "XFSZ"}
FATAL = [number for number in signal.Signals if number.name[3:] not in NOT_ENDING]
PARKED = "ready(); block()"
DEFAULT_SIGNALS = ["env", "--default-signal"]


def has_sampled(lab):
    return (lab.folder / "out.folded").exists() and lab.recorded().holding("block")


def takes_signals(sampler):
    """Whether the recording has begun. From then on, SIGPIPE is blocked."""
    return int(status_of(sampler.pid)["SigBlk"], 16) >> signal.SIGPIPE - 1 & 1


def wait_for_samples(lab, sampler):
    """Asks by SIGUSR1 until the file has some."""
    wait_until(lambda: takes_signals(sampler))
    wait_until(lambda: has_sampled(lab) or sampler.send_signal(signal.SIGUSR1))


def remove_early_file(lab):
    (lab.folder / "out.folded").unlink()


def start(lab, command, *arguments, **options):
    return lab.spawn(*DEFAULT_SIGNALS, SAMPLER, command, "-o", "out.folded", *arguments, **options)


def assert_finished(lab, err):
    """The file is the final one, with as many samples as the summary counts."""
    counted = re.findall(r"([\d,]+) samples in", err)[-1]
    assert "   own" in err
    assert lab.recorded().total() == int(counted.replace(",", "")) > 0


@pytest.mark.parametrize("command", ["record", "top"])
def test_each_fatal_signal_ends_the_recording_and_writes_it(lab, command):
    target = lab.start(PARKED)
    for number in [*FATAL, signal.SIGRTMIN + 5]:
        sampler = start(lab, command, "--pid", target.pid, "-r", 200)
        wait_for_samples(lab, sampler)
        sampler.send_signal(number)
        err = sampler.communicate(timeout=60)[1]
        assert sampler.returncode == 0, (number, err)
        assert_finished(lab, err)
        remove_early_file(lab)


@pytest.mark.parametrize("command", ["record", "top"])
@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("number", [signal.SIGQUIT, signal.SIGUSR2, signal.SIGABRT, signal.SIGRTMIN])
def test_a_launched_command_gets_the_signal_once(lab, command, send, number):
    script = lab.script(f"""
        import signal
        signal.pthread_sigmask(signal.SIG_BLOCK, [{number}])
        def block():
            count = 0
            while signal.sigtimedwait([{number}], 0.3 if count else 60):
                count += 1
            return count
        sys.exit(40 + block())
    """)
    sampler = start(lab, command, "-r", 200, "--", lab.python, script)
    wait_for_samples(lab, sampler)
    send(sampler.pid, number)
    err = sampler.communicate(timeout=60)[1]
    assert sampler.returncode == 41, err
    assert_finished(lab, err)


def test_our_cpu_limit_ends_the_recording_and_spares_the_command(lab):
    sampler = start(lab, "record", "-r", 10**6, "--", lab.python, lab.script("def block(): input()\nblock()"))
    wait_for_samples(lab, sampler)
    resource.prlimit(sampler.pid, resource.RLIMIT_CPU, (1, resource.RLIM_INFINITY))
    assert any(line.startswith("   own") for line in sampler.stderr)
    sampler.communicate("\n", timeout=60)
    assert sampler.returncode == 0


def test_a_signal_that_was_ignored_stays_so(lab):
    sampler = lab.spawn("env", "--ignore-signal=QUIT", SAMPLER, "-o", "out.folded", "-p", lab.start(PARKED).pid)
    wait_for_samples(lab, sampler)
    sampler.send_signal(signal.SIGQUIT)
    for _ in range(3):
        remove_early_file(lab)
        wait_for_samples(lab, sampler)
    assert sampler.poll() is None


@contextlib.contextmanager
def closing(*descriptors):
    try:
        yield descriptors
    finally:
        for descriptor in descriptors:
            os.close(descriptor)


def fill(pipe):
    """Through a description of its own, so that the pipe still blocks for the sampler."""
    ours = os.open(f"/proc/self/fd/{pipe}", os.O_WRONLY | os.O_NONBLOCK)
    with closing(ours), contextlib.suppress(BlockingIOError):
        while True:
            os.write(ours, b"\n")


@pytest.fixture
def pipe():
    with closing(*os.pipe()) as ends:
        fcntl.fcntl(ends[1], fcntl.F_SETPIPE_SZ, 4096)
        yield ends


@pytest.fixture(params=["a full pipe", "a stopped terminal"])
def stuck(request, pipe):
    if request.param == "a full pipe":
        fill(pipe[1])
        yield pipe[1]
        return
    with closing(*pty.openpty()) as (_, terminal):
        termios.tcflow(terminal, termios.TCOOFF)
        yield terminal


@pytest.mark.parametrize("command", [["record"], ["record", "-vv"], ["top", "--interval", "10ms"]], ids=" ".join)
@pytest.mark.parametrize("launches", [False, True], ids=["attached", "launching"])
def test_sigterm_writes_the_file_though_our_output_is_stuck(lab, stuck, command, launches):
    target = ["--", lab.python, lab.script("block()")] if launches else ["--pid", lab.start(PARKED).pid]
    sampler = start(lab, *command, *target, stdout=stuck, stderr=stuck)
    wait_for_samples(lab, sampler)
    remove_early_file(lab)
    sampler.terminate()
    assert sampler.wait(60) == (143 if launches else 0)
    assert has_sampled(lab)


@pytest.mark.parametrize("command", ["record", "top"])
def test_the_files_do_not_wait_for_the_summary_s_reader(lab, stuck, command):
    flags = ["-o", "second.pb.gz", "-d", "0.3", "--pid", lab.start(PARKED).pid]
    sampler = start(lab, command, *flags, stdout=stuck, stderr=stuck)
    wait_until(lambda: has_sampled(lab) and (lab.folder / "second.pb.gz").exists())
    sampler.terminate()
    assert sampler.wait(60) == 0


def test_a_refusal_that_nobody_reads_can_be_ended(lab, stuck):
    sampler = start(lab, "record", "--pid", 4194303, stderr=stuck)
    wait_until(lambda: takes_signals(sampler))
    sampler.terminate()
    assert sampler.wait(60) == 3


def test_files_are_written_before_a_stream_that_is_stuck(lab, stuck):
    lab.spawn(SAMPLER, "-o", "-", "-o", "out.folded", "-d", "0.3", "--pid", lab.start(PARKED).pid, stdout=stuck)
    wait_until(lambda: has_sampled(lab))


def test_rotation_and_its_command_go_on_when_stderr_fills_up(lab, pipe):
    command = 'seq 20000; cp "$1" "sent-${1##*-}"'
    flags = ["--rotate", "100ms", "--on-rotate", command, "--on-rotate-timeout", "1h", "-r", 100]
    sampler = start(lab, "record", "--pid", lab.start(PARKED).pid, *flags, stderr=pipe[1])
    wait_until(lambda: len(list(lab.folder.glob("sent-*"))) >= 5, 60)
    sampler.terminate()
    assert sampler.wait(60) == 0
    assert Stacks.parse(min(lab.folder.glob("sent-*")).read_text()).holding("block")


def test_a_late_reader_gets_the_last_messages_and_a_count_of_the_rest(lab):
    command = 'head -c 3000000 /dev/zero | tr "\\0" .; echo the last words; touch done; : "$1"'
    flags = ["--rotate", "1h", "-d", "0.1", "--on-rotate", command]
    sampler = start(lab, "record", "--pid", lab.start(PARKED).pid, *flags)
    wait_until((lab.folder / "done").exists, 60)
    err = sampler.communicate(timeout=60)[1]
    assert sampler.returncode == 0
    assert re.search(r"warning: [1-9]\d* messages were dropped here", err)
    assert err.endswith(".the last words\n")
    assert 1_000_000 < len(err) < 1_500_000


@pytest.mark.parametrize("command", ["record", "top"])
def test_our_own_terminal_may_stop_during_the_run(lab, command):
    """Then `record` has a progress line to print, and `top` a screen and the output that it held back."""
    script = lab.script("print('early', flush=True); block()")
    with closing(*pty.openpty()) as (_, terminal):
        streams = {"stdin": terminal, "stdout": terminal, "stderr": terminal}
        arguments = [SAMPLER, command, "-o", "out.folded", "--", lab.python, script]
        # In a session that `spawn` has begun, the first terminal that is opened becomes the controlling one.
        line = f'exec "$@" <> {os.ttyname(terminal)}'
        sampler = lab.spawn("sh", "-c", line, "sh", *arguments, env={"TERM": "xterm"}, **streams)
        wait_for_samples(lab, sampler)
        assert Path(f"/proc/{sampler.pid}/stat").read_text().rpartition(")")[2].split()[5] == str(sampler.pid)
        termios.tcflow(terminal, termios.TCOOFF)
        remove_early_file(lab)
        sampler.terminate()
        assert sampler.wait(60) == 143
    assert has_sampled(lab)
