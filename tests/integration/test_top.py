"""The live view, under tmux and through a pipe."""

import contextlib
import ctypes
import os
import re
import shlex
import signal
import struct
import subprocess
import time

import pytest
from harness import ON_AARCH64, SAMPLER, is_free, on, wait_for_state, wait_until

TWO_THREADS = """
    def crunch():
        while True:
            pass
    def outer(): crunch()
    spawn("busy", outer)
    ready()
    block()
"""
HOSTILE = '<script>"a";b\n\x1b[2J\x1b]2;owned\x07\x9b1m'
ESCAPED = '<script>"a";b\\x0a\\x1b[2J\\x1b]2;owned\\x07\\x9b1m'
ROW = re.compile(r" *([\d.]+)% +([\d.]+)% +([\d.]+) s +([\d.]+) s  (.*)")


def rows_of(text):
    """The four figures of each row, by its name."""
    matches = filter(None, map(ROW.fullmatch, text.splitlines()))
    return {match[5].partition(" (")[0]: [float(figure) for figure in match.groups()[:4]] for match in matches}


def seconds_of(text):
    return max(map(float, re.findall(r"([\d.]+) s of wall time", text)), default=0)


class Window:
    """A tmux server of this test's own, with a shell that mends no terminal."""

    def __init__(self, lab):
        self.lab = lab
        lab.spawn(
            "tmux", "-u", "-S", "tmux", "-f", "/dev/null", "-D", env={"LC_ALL": "C.UTF-8", "PS1": "$ ", "ENV": ""}
        )
        wait_until(lambda: self.tmux("-N", "set", "-g", "escape-time", 0, check=False).returncode == 0)
        self.tmux("new-session", "-d", "-x", 120, "-y", 30, "dash", "-i")
        self.wait_for(lambda text: text.strip())
        self.at_first = self.state()

    def tmux(self, *arguments, check=True):
        command = ["tmux", "-u", "-S", "tmux", *map(str, arguments)]
        return subprocess.run(command, cwd=self.lab.folder, check=check, capture_output=True, encoding="utf-8")

    def ask(self, template):
        return self.tmux("display", "-p", template).stdout.strip()

    def state(self):
        modes = subprocess.check_output(["stty", "-g", "-F", self.ask("#{pane_tty}")])
        return modes, self.ask("#{alternate_on} #{cursor_flag} #{wrap_flag} #{pane_title}")

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def wait_for(self, condition):
        deadline = time.monotonic() + 30
        while True:
            text = self.tmux("capture-pane", "-p").stdout
            if condition in text if isinstance(condition, str) else condition(text):
                return text
            assert time.monotonic() < deadline, text
            time.sleep(0.01)

    def wait_for_pattern(self, pattern):
        return re.search(pattern, self.wait_for(lambda text: re.search(pattern, text)))

    def top(self, *arguments):
        """Gives its pid, once it is on the screen."""
        command = shlex.join(map(str, [SAMPLER, "top", "--interval", "100ms", *arguments]))
        (self.lab.folder / "top.sh").write_text(f"echo $$ > pid; ulimit -c 0; exec {command}")
        self.press("sh top.sh", "Enter")
        self.wait_for("q quit")
        return int((self.lab.folder / "pid").read_text())

    def status(self):
        """Of what the shell ran, once the terminal is as it was."""
        wait_until(lambda: self.state() == self.at_first)
        self.press("echo status=$?.", "Enter")
        return int(self.wait_for_pattern(r"status=(\d+)\.")[1])


@pytest.fixture
def window(lab):
    return Window(lab)


def test_the_table_and_its_keys(lab, window):
    target = lab.start(TWO_THREADS)
    window.top("--pid", target.pid)
    window.wait_for_pattern(r"[\d,.]+ Hz of 1,000  2 threads  GIL held 100%")
    window.wait_for_pattern(rf"100\.0% +\d+ +busy +\S+ +crunch .*\n +0\.0% +{target.pid} +MainThread +sleep +block ")
    window.wait_for(lambda text: rows_of(text).get("crunch", [])[:2] == [50, 50])

    window.press("p")
    held = window.wait_for("p go on  r reset  s save  q quit")
    assert "PAUSED" in held
    assert rows_of(held)["outer"][::2] == [0, 0]
    window.press("/", "OUTEx", "BSpace", "Enter")
    window.wait_for(lambda text: 'with "OUTE"' in text and rows_of(text) == {"outer": rows_of(held)["outer"]})
    window.press("Escape")
    window.wait_for(lambda text: text == held)

    window.press("4", "l")
    window.wait_for_pattern(r"\*total-time  line(.|\n)*s  <module> \(.*app\.py:9\)")
    window.press("t")
    window.wait_for(lambda text: "in thread" in text and ("block" in rows_of(text)) != ("crunch" in rows_of(text)))

    window.press("p")
    window.wait_for(lambda text: "PAUSED" not in text and seconds_of(text) > seconds_of(held))
    window.press("q")
    assert window.status() == 0
    window.wait_for("samples in")
    assert is_free(target.pid)


def test_reset_and_save(lab, window):
    target = lab.start("spawn('late', lambda: (input(), block())); ready(); block()")
    window.top("--pid", target.pid, "-o", "out.folded", "-o", "out.pb.gz")
    window.wait_for(lambda text: rows_of(text).get("<lambda>", [0] * 4)[2] > 0)
    window.press("s")
    window.wait_for("Wrote out.folded, out.pb.gz")
    assert any(stack[-1].startswith("<lambda>") for stack in lab.recorded())

    print(file=target.stdin, flush=True)
    window.wait_for_pattern("late +sleep +block")
    window.press("r")
    window.wait_for(lambda text: rows_of(text).get("<lambda>", [1] * 4)[2] == 0 and "q quit" in text)
    window.press("q")
    assert window.status() == 0
    assert {stack[-1].partition(" ")[0] for stack in lab.recorded()} == {"block"}
    assert "block" in lab.run("report", "out.pb.gz")[0]


def test_it_follows_the_size_of_the_window(lab, window):
    window.top("--pid", lab.start(TWO_THREADS).pid)
    window.press("p")
    for columns, rows in [(70, 8), (3, 1), (200, 50)]:
        window.tmux("resize-window", "-x", columns, "-y", rows)
        window.wait_for(lambda text, rows=rows: [line[:2] for line in text.splitlines()[rows - 1 :]] == ["1-"])
    window.press("q")
    assert window.status() == 0


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("C-c", 0),
        ("C-\\", 0),
        (signal.SIGTERM, 0),
        (signal.SIGHUP, 0),
        (signal.SIGABRT, 0),
        (signal.SIGRTMIN, 0),
        (None, 0),
    ],
)
def test_every_ending_puts_the_terminal_back(lab, window, ending, status):
    target = lab.start("ready(); block()")
    pid = window.top("--pid", target.pid)
    assert window.state()[0] != window.at_first[0]
    if isinstance(ending, str):
        window.press(ending)
    else:
        os.kill(pid, ending) if ending else target.kill()
    assert window.status() == status


def test_ctrl_z_gives_the_terminal_back_until_fg(lab, window):
    target = lab.start(TWO_THREADS)
    pid = window.top("--pid", target.pid, "--blocking")
    window.press("C-z")
    wait_for_state(pid, "T")
    wait_until(lambda: window.state() == window.at_first)
    assert is_free(target.pid)
    window.press("bg", "Enter")
    wait_for_state(pid, "RS")
    assert window.state() == window.at_first
    window.press("fg", "Enter")
    window.wait_for("q quit")
    window.press("q")
    assert window.status() == 0


def test_a_command_s_output_waits_for_the_end_of_the_view(lab, window):
    script = lab.folder / "job.py"
    script.write_text(
        "import os, sys, time\n"
        "print('early', repr(sys.stdin.read()), flush=True)\n"
        "def linger():\n"
        "    while not os.path.exists('go'): time.sleep(0.01)\n"
        "linger()\n"
        "print('belated', file=sys.stderr)\n"
        "sys.exit(7)\n"
    )
    window.top("--", lab.python, script)
    assert "early" not in window.wait_for("linger")
    window.press("q")
    assert "early ''" in window.wait_for("The command goes on")
    (lab.folder / "go").touch()
    assert window.status() == 7
    window.wait_for("belated")


def test_a_slow_terminal_gets_all_of_a_command_s_output_after_a_signal(lab):
    script = lab.script("print('~~~~\\n' * 100_000, flush=True); Path('printed').touch(); block()")
    ours, theirs = os.openpty()
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
    under = ["setsid", "--ctty"]
    top = lab.spawn(
        *under, SAMPLER, "top", "--", lab.python, script, env={"TERM": "xterm"}, **streams, start_new_session=False
    )
    os.close(theirs)
    wait_until((lab.folder / "printed").exists)
    top.terminate()
    shown = b""
    with open(ours, "rb", 0) as screen, contextlib.suppress(OSError):
        while block := screen.read(4096):
            shown += block
            time.sleep(0.02)
    assert shown.count(b"~") == 400_000


def abort_from_within(pid):
    """Queues a SIGABRT that names the process itself as its sender, as one from `abort` does."""
    rt_sigqueueinfo, si_queue = 138 if ON_AARCH64 else 129, -1
    info = struct.pack("iii4xi108x", signal.SIGABRT, 0, si_queue, pid)
    assert ctypes.CDLL(None).syscall(rt_sigqueueinfo, pid, signal.SIGABRT, info) == 0


def test_a_crash_puts_the_terminal_back_and_shows_a_command_s_output(lab, window):
    (lab.folder / "job.py").write_text("import time\nprint('early', flush=True)\ndef linger(): time.sleep(5)\nlinger()")
    pid = window.top("--", lab.python, lab.folder / "job.py")
    assert "early" not in window.wait_for("linger")
    abort_from_within(pid)
    assert window.status() == 134
    window.wait_for("early")


def hostile_target(lab):
    return lab.start(f"""
        code = block.__code__.replace(co_name={HOSTILE!r}, co_qualname={HOSTILE!r}, co_filename={HOSTILE!r})
        spawn({HOSTILE!r}, type(block)(code, globals()))
        report_when_settled()
    """)


def test_names_stay_text_on_the_screen(lab, window):
    window.tmux("resize-window", "-x", 200)
    window.top("--pid", hostile_target(lab).pid)
    window.wait_for(f"s  {ESCAPED} ({ESCAPED}:")
    assert "owned" not in window.ask("#{pane_title}")


def snapshots(sampler):
    text = ""
    for line in sampler.stdout:
        text += line
        if line == "\n" and "own-time" in text:
            yield text
            text = ""


def test_a_pipe_gets_plain_snapshots_until_its_reader_leaves(lab):
    sampler = lab.spawn(SAMPLER, "top", "--pid", hostile_target(lab).pid, "--interval", "50ms", "--sort", "total")
    stream = snapshots(sampler)
    first = next(text for text in stream if ESCAPED in rows_of(text))
    later = next(text for text in stream if rows_of(text)[ESCAPED][2] > rows_of(first)[ESCAPED][2])
    assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f]", first + later)
    totals = [figures[1] for figures in rows_of(later).values()]
    assert totals == sorted(totals, reverse=True)
    sampler.stdout.close()
    assert sampler.wait(20) == 0
    assert "error" not in sampler.stderr.read()


def test_a_brief_command_gets_a_last_snapshot_and_keeps_its_status(lab):
    script = lab.script("print('hello'); work(0.3); sys.exit(3)")
    out, err = lab.run("top", "--interval", "1h", "--rows", 1, "--", lab.python, script, exits=3)
    assert len(rows_of(out)) == 1
    assert "hello" in err
    assert "hello" not in out


@pytest.mark.parametrize(
    ("flags", "wanted"),
    [
        (["--native"], r"s  (clock_nanosleep|select) \("),
        (["--tasks"], r"s  nap \("),
        (["--subprocesses"], r"2 processes(.|\n)*pid +tid"),
    ],
)
def test_other_kinds_of_samples(lab, flags, wanted):
    target = lab.start("""
        import asyncio
        async def nap():
            await asyncio.sleep(1e6)
        if os.fork():
            spawn("loop", asyncio.run, nap())
            ready()
        block()
    """)
    sampler = lab.spawn(SAMPLER, "top", "--pid", target.pid, "--interval", "50ms", "-d", 30, "--rows", 99, *flags)
    matching = (text for text in snapshots(sampler) if re.search(wanted, text))
    assert next(matching) != next(matching)


@on("3.14t")
def test_without_a_gil_it_says_so(lab):
    sampler = lab.spawn(SAMPLER, "top", "--pid", lab.start(TWO_THREADS).pid, "--interval", "50ms", "-d", 30)
    assert any("no GIL, in Python 100%" in text for text in snapshots(sampler))


def test_refusals(lab):
    assert "either --pid" in lab.run("top", exits=2)[1]
    assert "files only" in lab.run("top", "--pid", 4194303, "-o", "-", exits=2)[1]
    assert "no process" in lab.run("top", "--pid", 4194303, exits=3)[1]
    assert list(lab.folder.iterdir()) == []
