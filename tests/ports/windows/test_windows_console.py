"""Ctrl-C and the live view, in a console of Wine's."""

import json
import time

from harness import wait_until
from wine_lab import HERE, SAMPLER

BUSY = """
    def größe(): work()
    spawn("busy", größe)
    ready()
    block()
"""


class Console:
    def __init__(self, lab, *arguments):
        self.driver = lab.spawn(lab.python, HERE / "console.py", SAMPLER, *arguments)

    def do(self, expression):
        print(expression, file=self.driver.stdin, flush=True)
        answer = self.driver.stdout.readline()
        assert answer, self.driver.stderr.read()
        return json.loads(answer)

    def wait_for(self, words):
        deadline = time.monotonic() + 30
        while words not in (text := self.do("screen()")):
            assert time.monotonic() < deadline, text
            time.sleep(0.05)
        return text

    def status(self):
        return self.do("command.wait(60)")


def test_ctrl_c_ends_a_recording_and_spares_the_target(lab):
    target = lab.start(BUSY)
    console = Console(lab, "--pid", target.id, "-r", 50, "-o", "out.folded")
    console.wait_for(" ticks, ")
    console.do("ctrl_c()")
    assert console.status() == 0
    assert lab.recorded().holding("größe")
    assert target.poll() is None


def test_ctrl_c_reaches_a_command_once(lab):
    script = lab.script("""
        import signal
        caught = []
        signal.signal(signal.SIGINT, lambda *_: caught.append(1))
        work(1)
        Path("ready").touch()
        while not caught:
            work(0.01)
        work(0.5)
        sys.exit(40 + len(caught))
    """)
    console = Console(lab, "-r", 50, "-o", "out.folded", "--", lab.python, script)
    wait_until((lab.folder / "ready").exists, 60)
    console.do("ctrl_c()")
    assert console.status() == 41
    assert lab.recorded().holding("work")


def test_top_draws_takes_keys_and_puts_the_screen_back(lab):
    target = lab.start(BUSY)
    console = Console(lab, "top", "--pid", target.id, "-r", 50, "--interval", "100ms")
    text = console.wait_for("größe")
    assert "before the command" not in text
    assert "\x1b" not in text
    console.do("press('/needle')")
    console.wait_for("needle")
    console.do(r"press('\rq')")
    assert console.status() == 0
    assert console.do("screen()").startswith("before the command")


def test_what_a_command_prints_under_top_shows_afterwards(lab):
    script = lab.script("print('said meanwhile', repr(sys.stdin.read()), flush=True)\ndef later(): work()\nlater()")
    console = Console(lab, "top", "-r", 50, "--interval", "100ms", "--", lab.python, script)
    assert "said meanwhile" not in console.wait_for("later (")
    console.do("ctrl_c()")
    console.wait_for("said meanwhile ''")
