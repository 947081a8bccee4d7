"""The text of a dump, and the ways to choose its processes."""

import json
import os
import pty
import re

from harness import needs_root, wait_until

WORKERS = """
    def serve(): block()
    def resize_image(): block()
    pids = []
    for number in range(12):
        pids.append(os.fork())
        if pids[-1] == 0:
            resize_image() if number == 7 else serve()
    ready(pids=pids)
    os.wait()
"""


def pids_in(out):
    return sorted(process["pid"] for process in json.loads(out)["processes"])


def test_the_odd_one_of_many_workers_stands_out(lab):
    target = lab.start(WORKERS)
    odd = target.truth["pids"][7]
    wait_until(lambda: "11 threads like this in 11 processes" in lab.run("dump", "-s", "--pid", target.pid)[0])
    text = lab.run("dump", "-s", "--pid", target.pid)[0]
    assert f"Process {odd}: Unlike in 11 other processes, MainThread waits in a sleep" in text.partition("\n\n")[0]
    assert text.count("in serve") == 1
    assert text.index("in resize_image") < text.index("in serve")
    assert lab.run("dump", "-s", "--full", "--pid", target.pid)[0].count("in serve") == 11


def test_processes_are_chosen_by_pattern_and_by_descent_each_once(lab):
    target = lab.start(WORKERS, command=["sh", "-c", '"$@"; :', "sh", lab.python])
    family = sorted([target.truth["pid"], *target.truth["pids"]])
    pattern = re.escape(str(lab.folder)) + "/ap+\\.py"
    assert pids_in(lab.run("dump", "-j", "--match", pattern)[0]) == family
    assert pids_in(lab.run("dump", "-j", "-s", "--pid", target.pid, "--pid", family[-1])[0]) == family
    assert "add --subprocesses" in lab.run("dump", "--pid", target.pid, exits=5)[1]
    assert "no Python process has a command line" in lab.run("dump", "--match", pattern + "x", exits=3)[1]
    assert "not an extended regular expression" in lab.run("dump", "--match", "(", exits=2)[1]


def test_library_frames_are_folded_unless_asked_for(lab):
    target = lab.start("""
        spawn("worker", block)
        report_when_settled()
    """)
    assert "[3 frames in threading]" in lab.run("dump", "--pid", target.pid)[0]
    assert "in Thread._bootstrap_inner" in lab.run("dump", "--full", "--pid", target.pid)[0]


def test_source_lines_come_only_from_regular_files_and_stay_text(lab):
    os.mkfifo(lab.folder / "fifo.py")
    (lab.folder / "windows.py").write_bytes(b"\xef\xbb\xbf\r\n\r\n\tblock()  # \x1b[2J caf\xc3\xa9 \r\n")
    target = lab.start("""
        for name in ("fifo.py", "windows.py", "/dev/zero", "/proc/self/environ", "missing.py"):
            spawn(name, exec, compile("\\n\\nblock()", name, "exec"), globals())
        report_when_settled()
    """)
    text = lab.run("dump", "--pid", target.pid)[0]
    assert 'File "windows.py", line 3, in <module>\n    block()  # \\x1b[2J café\n' in text
    for name in ("fifo.py", "/dev/zero", "/proc/self/environ", "missing.py"):
        assert f'File "{name}", line 3, in <module>\n  File' in text


@needs_root
def test_source_lines_are_those_under_the_targets_own_root(lab):
    (lab.folder / "jail").mkdir()
    (lab.folder / "jail/inside.py").write_text("the line inside")
    (lab.folder / "outside.py").write_text("the line outside")
    (lab.folder / "jail/link.py").symlink_to("../outside.py")
    target = lab.start(f"""
        for name in ("/inside.py", "/link.py", "../outside.py", "{lab.folder}/outside.py"):
            spawn(name, exec, compile("block()", name, "exec"), globals())
        settle()
        os.chdir("jail")
        os.chroot(".")
        ready()
        block()
    """)
    text = lab.run("dump", "--pid", target.pid)[0]
    assert "the line inside" in text and "the line outside" not in text


def test_colour_is_for_terminals_that_want_it(lab):
    target = lab.start("report_when_settled()")

    def on_terminal(**env):
        ours, theirs = pty.openpty()
        lab.run("dump", "--pid", target.pid, stdout=theirs, env={"TERM": "xterm", "NO_COLOR": "", **env})
        with open(ours, "rb", 0) as screen, open(theirs, "wb"):
            return screen.read(1 << 16)

    assert b"\x1b[1m" in on_terminal()
    assert b"\x1b" not in on_terminal(NO_COLOR="1")
    assert "\x1b" not in lab.run("dump", "--pid", target.pid)[0]
