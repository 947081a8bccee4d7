"""Outputs, endings, refusals and exit statuses."""

import json
import os
import pty
import signal
import time

import pytest
from harness import SAMPLER, Stacks, needs_root, wait_until

WORKING = "ready(); work()"


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, None])
@pytest.mark.parametrize("rate", [200, 1e9])
def test_every_ending_writes_the_profile(lab, ending, rate):
    target = lab.start(WORKING)
    sampler = lab.record_in_background("--pid", target.pid, "-r", rate)
    time.sleep(0.2)
    sampler.send_signal(ending) if ending else target.kill()
    assert sampler.wait(10) == 0
    assert lab.recorded().holding("work")


def test_the_target_s_end_is_seen_between_rare_ticks(lab):
    target = lab.start(WORKING)
    sampler = lab.record_in_background("--pid", target.pid, "-r", 1e-6)
    target.kill()
    assert sampler.wait(10) == 0


def test_the_default_is_a_flame_graph_that_overwrites_nothing(lab):
    target = lab.start(WORKING)
    for _ in range(2):
        out, err = lab.run("--pid", target.pid, "-d", "0.1")
    files = list(lab.folder.glob("pystack-sample-*.html"))
    assert len(files) == 2
    assert out == ""
    assert any(f"Wrote {file.name}" in err for file in files)
    assert "%  work (" in err
    assert files[0].read_text().startswith("<!doctype html>")


def test_formats_by_extension_and_by_name(lab):
    target = lab.start(WORKING)
    lab.run("record", "-p", target.pid, "-d", "0.1", "-o", "a.svg", "-o", "a.folded", "-o", "a.collapsed")
    lab.run("record", "-p", target.pid, "-d", "0.1", "-f", "raw", "-o", "raw.svg")
    lab.run("record", "-p", target.pid, "-d", "0.1", "-f", "flamegraph", "-o", "graph")
    texts = {name: (lab.folder / name).read_text() for name in ("a.svg", "a.folded", "a.collapsed", "raw.svg", "graph")}
    assert [name for name, text in texts.items() if "<svg" in text] == ["a.svg", "graph"]
    assert texts["a.folded"] == texts["a.collapsed"]
    assert Stacks.parse(texts["raw.svg"]).holding("work")


def test_an_old_file_outlives_a_failure(lab):
    old = lab.folder / "old.svg"
    old.write_text("precious")
    lab.run("--pid", 4194303, "-o", old, exits=3)
    target = lab.start(WORKING)
    _, err = lab.run("--pid", target.pid, "-d", "0.1", "-o", old, under=["prlimit", "--fsize=100"], exits=2)
    assert "cannot write" in err
    assert old.read_text() == "precious"
    assert sorted(path.name for path in lab.folder.iterdir()) == ["app.py", "old.svg"]


def test_a_profile_that_cannot_be_written_is_saved_elsewhere(lab):
    target = lab.start(WORKING)
    _, err = lab.run(
        "-p", target.pid, "-d", "0.1", "-f", "raw", "-o", "/dev/full", env={"TMPDIR": str(lab.folder)}, exits=2
    )
    (rescued,) = lab.folder.glob("*.collapsed")
    assert str(rescued) in err
    assert Stacks.parse(rescued.read_text()).holding("work")


def test_a_link_stays_a_link(lab):
    (lab.folder / "real.folded").write_text("old")
    (lab.folder / "out.folded").symlink_to("real.folded")
    lab.run("--pid", lab.start(WORKING).pid, "-d", "0.1", "-o", "out.folded")
    assert (lab.folder / "out.folded").is_symlink()
    assert lab.recorded().holding("work")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "either --pid"),
        (["--pid", "x"], "not a process id"),
        (["--pid", "0"], "not a process id"),
        (["--pid", "1", "-r", "0"], "above zero"),
        (["--pid", "1", "-r", "nan"], "above zero"),
        (["--pid", "1", "-d", "soon"], "500ms"),
        (["--pid", "1", "--mode", "fast"], "wall"),
        (["--pid", "1", "-f", "gif"], "collapsed"),
        (["--pid", "1", "-o", "x.gif"], "--format"),
        (["--pid", "1", "-o", "missing/x.svg"], "Create its folder"),
        (["--pid", "1", "-f", "svg", "-o", "."], "Is a directory"),
        (["python", "app.py"], "after `--`"),
        (["dump"], "--pid"),
    ],
)
def test_wrong_usage(lab, arguments, words):
    assert words in lab.run(*arguments, exits=2)[1]


def test_help_and_version(lab):
    assert "dump" in lab.run("--help")[0]
    assert "--blocking" in lab.run("record", "--help")[0]
    assert lab.run("--version")[0].startswith("pystack-sample 0.")


def test_dump_reports_on_all_that_it_can_read(lab):
    first, second, other = lab.start("ready(); block()"), lab.start("ready(); block()"), lab.spawn("sleep", 60)
    out, err = lab.run("dump", "-j", "-p", first.pid, "-p", other.pid, "-p", 4194303, "-p", second.pid, exits=5)
    assert [process["pid"] for process in json.loads(out)["processes"]] == [first.pid, second.pid]
    assert "is not Python" in err
    assert "no process 4194303" in err


def test_a_zombie_is_no_process(lab):
    zombie = lab.spawn("true")
    os.waitid(os.P_PID, zombie.pid, os.WEXITED | os.WNOWAIT)
    lab.run("dump", "--pid", zombie.pid, exits=3)


def test_a_name_for_stdout_appends_to_it(lab):
    log = lab.folder / "log"
    log.write_text("precious\n")
    with log.open("a") as out:
        _, err = lab.run("-o", "/dev/stdout", "--", lab.python, lab.script("print('hello'); work(0.1)"), stdout=out)
    assert log.read_text().startswith("precious\n")
    assert "work (" in log.read_text()
    assert err.startswith("hello\n")


def test_a_closed_stderr_does_not_lead_into_the_profile(lab):
    out, _ = lab.run("--pid", lab.start(WORKING).pid, "-d", "0.1", "-o", "-", under=["sh", "-c", '"$0" "$@" 2>&-'])
    assert Stacks.parse(out).holding("work")


@needs_root
def test_an_overwritten_file_keeps_its_owner_and_mode(lab):
    file = lab.folder / "out.folded"
    file.touch(0o640)
    os.chown(file, 65534, 65534)
    lab.run("--pid", lab.start(WORKING).pid, "-d", "0.1", "-o", file)
    assert (file.stat().st_uid, file.stat().st_mode & 0o777) == (65534, 0o640)


def test_a_write_that_is_stuck_can_be_interrupted(lab):
    target = lab.start("def down(n): down(n - 1) if n else work()\nready(); sys.setrecursionlimit(9999); down(5000)")
    sampler = lab.spawn(SAMPLER, "--pid", target.pid, "-d", "0.2", "-o", "-")
    assert any("samples in" in line for line in sampler.stderr)
    sampler.terminate()
    assert any("Another signal ends us" in line for line in sampler.stderr)
    wait_until(lambda: sampler.terminate() or sampler.poll() == 143)


def test_progress_shows_on_a_terminal_only(lab):
    target = lab.start(WORKING)
    assert "\r" not in lab.run("--pid", target.pid, "-d", "0.5", "-o", "-")[1]
    ours, theirs = pty.openpty()
    sampler = lab.spawn(
        "setsid",
        "-cw",
        SAMPLER,
        "-p",
        target.pid,
        "-d",
        "0.5",
        "-o",
        "-",
        stdin=theirs,
        stderr=theirs,
        start_new_session=False,
        process_group=0,
    )
    assert sampler.wait(10) == 0
    progress, _, summary = os.read(ours, 65536).decode().rpartition("\x1b[K")
    os.close(ours)
    os.close(theirs)
    assert " ticks, " in progress
    assert summary.startswith(" share")
