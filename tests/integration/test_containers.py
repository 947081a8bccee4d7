"""A target in namespaces of its own is read from outside, and its ids are shown as we see them."""

import os
from pathlib import Path

import pytest
from harness import assert_same_stacks, needs_root, on, status_of

pytestmark = needs_root

OWN_IDS = ["unshare", "--pid", "--fork", "--mount-proc"]


def only_child(pid):
    return int(Path(f"/proc/{pid}/task/{pid}/children").read_text())


def with_our_ids(pid, truth):
    ours = {
        int(status_of(f"{pid}/task/{tid}")["NSpid"].split()[-1]): int(tid) for tid in os.listdir(f"/proc/{pid}/task")
    }
    assert all(own != our for own, our in ours.items())
    return {"threads": {name: {**thread, "tid": ours[thread["tid"]]} for name, thread in truth["threads"].items()}}


@on("3.8", "3.11", "3.14")
@pytest.mark.parametrize("user", [[], ["--map-root-user"]], ids=["our users", "its own users"])
def test_an_interpreter_that_exists_only_in_there(lab, user):
    (lab.folder / "inside").mkdir()
    script = f"mount -t tmpfs none inside && cp {lab.python} inside/app && exec inside/app $0"
    target = lab.start(
        "shapes.py", command=[*OWN_IDS, *user, "sh", "-c", script], PYTHONHOME=str(lab.python.parents[1])
    )
    pid = only_child(target.pid)
    assert not (lab.folder / "inside/app").exists()
    assert_same_stacks(lab.dump(pid), with_our_ids(pid, target.truth))


@on("3.10", "3.14")
def test_a_chroot(lab):
    (lab.folder / "empty").mkdir()
    target = lab.start("import linecache; os.chroot('empty'); spawn('worker', block); report_and_block()")
    assert_same_stacks(lab.dump(target.pid), target.truth)


@on("3.9", "3.14")
def test_cpu_mode_and_pausing(lab):
    target = lab.start(
        "spawn('sleeper', block); spawn('worker', work); ready(); block()", command=[*OWN_IDS, lab.python]
    )
    pid = only_child(target.pid)
    stacks = lab.record("--pid", pid, "-d", "0.3", "--mode", "cpu", "--blocking", "--threads")
    assert stacks.holding("work") >= 0.9 * stacks.total() > 0
    assert "without a pause" not in stacks.summary
    (worker,) = {stack[0] for stack in stacks if stack[0].startswith("worker")}
    assert worker[len("worker (thread ") : -1] in os.listdir(f"/proc/{pid}/task")
