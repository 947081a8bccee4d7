"""Attaches again and again to programs in turmoil, and is ended or stopped at random moments.

PYSTACK_SOAK_ROUNDS is the number of rounds in each mode.
"""

import contextlib
import os
import random
import subprocess
import time
from signal import SIGCONT, SIGINT, SIGKILL, SIGRTMIN, SIGSTOP, SIGTERM, SIGTSTP

import pytest
from harness import SAMPLER, status_of, wait_until

ROUNDS = int(os.environ.get("PYSTACK_SOAK_ROUNDS", "8"))
RECORD = ["record", "-r", 5000, "-d", 0.06, "-o", "out.pb.gz"]
MODES = {
    "wall": RECORD,
    "cpu": [*RECORD, "--mode", "cpu", "--subprocesses"],
    "gil": [*RECORD, "--gil", "--stalls", "5ms"],
    "blocking": [*RECORD, "--blocking", "--subprocesses"],
    "tasks": [*RECORD, "--tasks", "--blocking"],
    "native": [*RECORD, "--native", "--subprocesses"],
    "rotate": [*RECORD, "--native", "--blocking", "--rotate", "20ms", "--keep", 1],
    "top": ["top", "-d", 0.06, "--interval", "10ms", "--blocking"],
    "dump": ["dump", "--locals", "--subprocesses"],
    "dump-native": ["dump", "--native"],
}
ENDINGS = [[], [SIGINT], [SIGTERM], [SIGKILL], [SIGKILL], [SIGSTOP, SIGCONT], [SIGTSTP, SIGCONT], [SIGSTOP, SIGKILL]]
TARGETS = [("turmoil.py", "3.14"), ("relay.py", "3.12"), ("turmoil.py", "3.9"), ("turmoil.py", "3.14t")]


def threads_of(pid):
    threads = []
    for tid in os.listdir(f"/proc/{pid}/task"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            threads.append(status_of(f"{pid}/task/{tid}"))
    return threads


def none_is(pid, letters):
    return all(thread["State"][0] not in letters and thread["TracerPid"] == "0" for thread in threads_of(pid))


def is_stopped(pid):
    """The parent of a vfork stays in D for as long as its child takes."""
    return none_is(pid, "RSt") and any(thread["State"][0] == "T" for thread in threads_of(pid))


def one_round(lab, target, mode, chance):
    """Gives the numbers of SIGRTMIN and of SIGCONT that it sent to the target."""
    quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    # In a group of its own but not a session: the kernel spares an orphaned group a SIGTSTP.
    command = [SAMPLER, *map(str, mode), "--pid", str(target.pid)]
    sampler = subprocess.Popen(command, cwd=lab.folder, process_group=0, text=True, **quiet)
    ending = chance.choice(ENDINGS)
    steps = [(sampler, sent) for sent in ending]
    is_stopped_by_others = chance.random() < 0.2
    for sent in [SIGRTMIN] * 5 + [SIGSTOP] * is_stopped_by_others:
        steps.insert(chance.randint(0, len(steps)), (target, sent))
    try:
        for process, sent in steps:
            time.sleep(chance.uniform(0, 0.015))
            process.send_signal(sent)
        err = sampler.communicate(timeout=60)[1]
    finally:
        sampler.kill()
    # A program that is replacing itself is gone (3), or not Python yet (5).
    statuses = {0, 3, 5} if "relay" in target.args[-1] else {0}
    assert sampler.returncode in statuses | {-sent for sent in ending} | {128 + sent for sent in ending}, err
    if is_stopped_by_others:
        wait_until(lambda: is_stopped(target.pid))
        time.sleep(0.005)
        assert is_stopped(target.pid)
        target.send_signal(SIGCONT)
    wait_until(lambda: none_is(target.pid, "Tt"))
    return 5, is_stopped_by_others


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("program", "version"), TARGETS)
def test_the_target_comes_to_no_harm(lab, program, mode):
    target = lab.start(program)
    chance = random.Random(f"{program} {lab.version} {mode}")
    rounds = [one_round(lab, target, MODES[mode], chance) for _ in range(ROUNDS // len(TARGETS))]
    queued, continued = map(sum, zip(*rounds, strict=True))
    wait_until(lambda: program == "relay.py" or not int(status_of(target.pid)["ShdPnd"], 16))
    result = target.ask()
    assert (target.returncode, result["wrong"]) == (0, [])
    signals = {int(number): count for number, count in result["signals"].items()}
    assert signals.pop(SIGCONT, 0) <= continued
    assert signals == {SIGRTMIN: queued}
