"""A command after `--` runs as it would without us."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
from harness import SAMPLER, has_ended, needs_root, status_of, wait_until

pytestmark = pytest.mark.alone


def test_streams_and_status(lab):
    script = lab.script("work(0.2); print(input().upper()); print('oops', file=sys.stderr); sys.exit(3)")
    out, err = lab.run("-o", "out.folded", "--", lab.python, script, stdin="abc\n", exits=3)
    assert out == "ABC\n"
    assert err.startswith("oops\n")
    assert lab.recorded().holding("work")


def test_its_stdout_makes_way_for_the_profile(lab):
    stacks = lab.record("--", lab.python, lab.script("print('hello'); work(0.1)"))
    assert stacks.holding("work")
    assert "hello" in stacks.summary


def test_death_by_a_signal(lab):
    lab.record("--", lab.python, lab.script("os.kill(os.getpid(), 9)"), exits=137)


def test_it_inherits_nothing_of_ours(lab):
    script = lab.script("""
        facts = [line for line in open("/proc/self/status") if line.startswith(("SigBlk", "SigIgn"))]
        facts += [line for line in open("/proc/self/sched") if line.startswith("se.slice")]
        facts += [open(f"/proc/self/{name}").read() for name in ("timerslack_ns", "limits")]
        print(facts, os.listdir("/proc/self/fd"), sys.argv[1:])
    """)
    command = [lab.python, script, "--pid", "--", "-o"]
    assert lab.run("-o", "out.folded", "--", *command)[0] == lab.spawn(*command).communicate()[0]


def count_signals(lab, number, first="pass"):
    """Starts a sampler whose command exits with 40 plus the number of signals that it got."""
    script = lab.script(f"""
        import signal
        {first}
        signal.pthread_sigmask(signal.SIG_BLOCK, [{number}])
        work(0.1)
        ready()
        count = 0
        while signal.sigtimedwait([{number}], 0.5 if count else 20):
            count += 1
        sys.exit(40 + count)
    """)
    sampler = lab.spawn("env", "--default-signal=HUP", SAMPLER, "-o", "out.folded", "--", lab.python, script)
    sampler.stdout.readline()
    return sampler


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize("senders", [[os.kill], [os.killpg], [os.kill, os.killpg]], ids=["us", "group", "both"])
def test_a_signal_reaches_it_once(lab, number, senders):
    for _ in range(10):  # If this test is kept off the CPU between the two, it has sent two signals.
        sampler = count_signals(lab, number)
        start = time.monotonic()
        for send in senders:
            send(sampler.pid, number)
        were_together = time.monotonic() - start < 0.02
        status = sampler.wait(30)
        if were_together:
            break
    assert status == 41
    assert lab.recorded().holding("work")


def test_the_group_s_signal_reaches_a_command_that_has_left_the_group(lab):
    sampler = count_signals(lab, signal.SIGTERM, first="os.setpgid(0, 0)")
    os.killpg(sampler.pid, signal.SIGTERM)
    assert sampler.wait(30) == 41


def send_and_wait_until_taken(pid, number):
    os.kill(pid, number)
    wait_until(lambda: not int(status_of(pid)["ShdPnd"], 16) & 1 << number - 1)


def test_the_group_s_signal_may_reach_us_last(lab):
    """The kernel signals a group's members one by one. Here it is slow, after a signal to us alone."""
    sampler = count_signals(lab, signal.SIGINT)
    for child in Path(f"/proc/{sampler.pid}/task/{sampler.pid}/children").read_text().split():
        os.kill(int(child), signal.SIGINT)
    os.kill(sampler.pid, signal.SIGINT)
    wait_until((lab.folder / "out.folded").exists)
    os.kill(sampler.pid, signal.SIGINT)
    assert sampler.wait(30) == 41


@pytest.mark.parametrize(("delay", "count"), [(1.1, 1), (0, 2)], ids=["later", "after an echo"])
def test_a_signal_after_the_group_s_is_passed_on(lab, delay, count):
    script = lab.script("""
        import signal
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        for _ in range(2):
            ready()
            signal.sigwait([signal.SIGINT])
        input()
        sys.exit(7)
    """)
    sampler = lab.spawn(SAMPLER, "-o", "out.folded", "--", lab.python, script)
    sampler.stdout.readline()
    os.killpg(sampler.pid, signal.SIGINT)
    sampler.stdout.readline()
    wait_until((lab.folder / "out.folded").exists)
    time.sleep(delay)
    for _ in range(count):
        send_and_wait_until_taken(sampler.pid, signal.SIGINT)
    sampler.communicate("\n", timeout=30)
    assert sampler.returncode == 7


def test_the_duration_ends_the_sampling_and_not_the_command(lab):
    sampler = lab.spawn(SAMPLER, "-d", "0.5", "-o", "out.folded", "--", lab.python, lab.script("input(); sys.exit(6)"))
    wait_until((lab.folder / "out.folded").exists)
    time.sleep(0.1)
    assert sampler.poll() is None
    sampler.communicate("\n")
    assert sampler.returncode == 6


def test_the_reader_of_the_profile_need_not_wait_for_the_command(lab):
    sampler = lab.spawn(SAMPLER, "-d", 1, "-o", "-", "--", lab.python, lab.script("block()"))
    assert "<module> (" in sampler.stdout.read()
    assert sampler.poll() is None


def test_a_python_that_starts_after_the_duration_is_no_failure(lab):
    stacks = lab.record("-d", "0.4", "--", "sh", "-c", f"sleep 0.8; {lab.python} -c pass")
    assert "warning: the profile is empty" in stacks.summary


def test_behind_a_launcher(lab):
    """Launchers often run a brief Python of their own first."""
    script = lab.script("work(0.3)")
    stacks = lab.record(
        "--", "sh", "-c", f"{lab.python} -c pass; sleep 0.1; sh -c '{lab.python} {script}; :'; exit 4", exits=4
    )
    assert stacks.holding("work")


def test_a_command_too_brief_to_sample(lab):
    _, err = lab.run("-o", "out.folded", "--", "true")
    assert "warning: the profile is empty" in err
    assert lab.recorded().total() == 0


def test_our_failures_are_not_the_command_s(lab):
    assert "not found" in lab.run("--", "no-such-command", exits=127)[1]
    assert "cannot run" in lab.run("--", lab.script("pass"), exits=126)[1]
    assert "ran Python" in lab.run("--", "sleep", "0.6", exits=125)[1]
    lab.run("--", "sh", "-c", "sleep 0.6; exit 9", exits=9)
    lab.run("-r", "0", "--", "true", exits=125)
    lab.run("-o", "missing/x.svg", "--", "touch", "ran", exits=125)
    assert not (lab.folder / "ran").exists()


@needs_root
def test_under_sudo_the_caller_runs_it_and_owns_the_file(lab):
    out, _ = lab.run("-o", "out.folded", "--", "id", env={"SUDO_UID": "65534", "SUDO_GID": "65534"})
    assert out == subprocess.check_output(["id", "65534"], text=True)
    assert (lab.folder / "out.folded").stat().st_uid == 65534


def test_nothing_of_ours_outlives_us(lab):
    sampler = lab.spawn(SAMPLER, "-o", "out.folded", "--", lab.python, lab.script("ready(); block()"))
    command = json.loads(sampler.stdout.readline())["pid"]
    with open(f"/proc/{sampler.pid}/task/{sampler.pid}/children") as children:
        (helper,) = set(map(int, children.read().split())) - {command}
    with open(f"/proc/{helper}/cmdline") as command_line:
        assert "pystack-sample" not in command_line.read() + status_of(helper)["Name"]  # For pidof and pkill.
    sampler.kill()
    wait_until(lambda: has_ended(helper))
    os.kill(command, 0)
