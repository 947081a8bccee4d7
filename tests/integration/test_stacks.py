"""Stacks, names and lines against each interpreter's own account."""

import subprocess

import interpreters
import pytest
from harness import ALL, BUILD, assert_same_stacks, name_of, on

FIRST_RELEASES = [f"{minor}.0" for minor in interpreters.MINORS]


@on(*ALL, *FIRST_RELEASES)
def test_every_shape_of_frame(lab):
    target = lab.start("shapes.py")
    for flags in ([], ["--blocking"]):
        process = lab.dump(target.pid, *flags)
        assert_same_stacks(process, target.truth)
        assert process["python"] == target.truth["version"]
        assert process["free_threaded"] == lab.version.endswith("t")

    recorded = lab.record("--pid", target.pid, "--threads", "-d", "0.2", "-r", 100)
    for name, thread in target.truth["threads"].items():
        frames = [f"{function} ({file}:{line})" for function, file, line in thread["frames"]]
        root = f"{name} (thread {thread['tid']})"
        assert [stack for stack in recorded if stack[0] == root] == [(root, *frames)]


@on(*ALL)
def test_positions_of_the_standard_library(lab):
    target = lab.start("stdlib_codes.py")
    with (lab.folder / "addresses").open() as addresses:
        ours = subprocess.check_output([BUILD / "print_positions", str(target.pid)], stdin=addresses, text=True)
    theirs = (lab.folder / "positions").read_text().splitlines()
    assert len(theirs) == target.truth["count"] > 8000
    for number, (our, their) in enumerate(zip(ours.splitlines(), theirs, strict=True)):
        assert our == their, f"code object {number}"


def test_columns_in_the_dump(lab):
    target = lab.start("""
        def waits(): return 1 + block(
            2)
        spawn("waiter", waits)
        report_and_block()
    """)
    frame = lab.dump(target.pid)["threads"][1]["frames"][-2]
    assert [frame[key] for key in ("function", "line", "end_line", "column", "end_column")] == ["waits", 3, 4, 24, 6]


@on(*ALL)
def test_names_of_every_width(lab):
    target = lab.start(r"""
        class Subclass(str): pass
        source = "def maß(): ошибка()\ndef ошибка(): 𐐀()\ndef 𐐀(): block()"
        exec(compile(source, "a;b\n\udcff\x1b[2J.py", "exec"))
        spawn("é", maß)
        spawn("я\ud800", maß)
        spawn("🐍", maß)._name = Subclass("not compact 🐍")
        vars(spawn("with a dict", maß)).update({f"key{number}": 0 for number in range(99)})
        report_and_block()
    """)
    assert_same_stacks(lab.dump(target.pid), target.truth)
    assert lab.record("--pid", target.pid, "-d", "0.1").holding("ошибка")
    text = lab.run("dump", "--pid", target.pid)[0]
    assert r'File "a;b\x0a\udcff\x1b[2J.py", line 1, in maß' in text
    assert "\x1b" not in text


@on(*ALL)
def test_no_small_caps(lab):
    target = lab.start(r"""
        def recurse(depth):
            return recurse(depth - 1) if depth else block()
        exec("def long(x):\n" + "    x = abs(\n        x)\n" * 10000 + "    block()")
        sys.setrecursionlimit(25000)
        threading.stack_size(64 << 20)
        spawn("deep", recurse, 20000)
        spawn("long", long, 1)
        report_and_block()
    """)
    assert len(target.truth["threads"]["deep"]["frames"]) > 20000
    assert_same_stacks(lab.dump(target.pid), target.truth)
    assert max(map(len, lab.record("--pid", target.pid, "-d", "0.3"))) == len(target.truth["threads"]["deep"]["frames"])


@on("3.9", "3.14", "3.14t")
def test_five_thousand_threads(lab):
    target = lab.start("""
        threading.stack_size(256 << 10)
        for number in range(5000):
            spawn(str(number), block)
        report_and_block()
    """)
    assert_same_stacks(lab.dump(target.pid), target.truth)
    stacks = lab.record("--pid", target.pid, "-d", "0.5", "-r", 20)
    assert stacks.holding("_bootstrap") == 5000 * stacks.holding("report_and_block") > 0


@on("3.14", "3.14t", "3.15")
def test_a_thread_in_two_interpreters(lab):
    target = lab.start(r"""
        from concurrent import interpreters
        idle, busy = interpreters.create(), interpreters.create()
        def visit(): busy.exec("import time\ndef guest(): open('in', 'w').close(); time.sleep(1e6)\nguest()")
        tid = spawn("visitor", visit).native_id
        while not os.path.exists("in"): time.sleep(0.01)
        time.sleep(0.05)
        ready(tid=tid, id=busy.id)
        block()
    """)
    states = [thread for thread in lab.dump(target.pid)["threads"] if thread["tid"] == target.truth["tid"]]
    assert [(state["interpreter"], name_of(state["frames"][-1]["function"])) for state in states] == [
        (0, "exec"),
        (target.truth["id"], "guest"),
    ]
    stacks = lab.record("--pid", target.pid, "-d", "0.2")
    (stack,) = [stack for stack in stacks if name_of(stack[-1]) == "guest"]
    assert list(map(name_of, stack[-4:])) == ["visit", "exec", "<module>", "guest"]
    assert stacks.holding("visit") == stacks[stack]


@on("3.14")
def test_interpreters_nest_in_the_order_of_their_calls(lab):
    target = lab.start(r"""
        from concurrent import interpreters
        older, newer = interpreters.create(), interpreters.create()
        inner = "def in_older(): print('{}', flush=True); __import__('time').sleep(1e6)\nin_older()"
        newer.exec(f"import _interpreters\ndef in_newer(): _interpreters.exec({older.id}, {inner!r})\nin_newer()")
    """)
    stacks = lab.record("--pid", target.pid, "-d", "0.1")
    assert {tuple(name for name in map(name_of, stack) if name[:3] == "in_") for stack in stacks} == {
        ("in_newer", "in_older")
    }


@on("3.14", "3.15")
def test_an_interpreter_at_a_reused_address_has_its_own_names(lab):
    script = lab.script(r"""
        from concurrent import interpreters
        for number in range(8):
            guest = interpreters.create()
            guest.exec(f"import time\ndef job_{number}(): time.sleep(0.1)\njob_{number}()")
            guest.close()
    """)
    stacks = lab.record("-r", 50, "--", lab.python, script)
    assert all(stacks.holding(f"job_{number}") for number in range(8))


@on("3.12", "3.14")
def test_a_damaged_line_table_costs_only_its_lines(lab):
    target = lab.start(r"""
        def odd(): ready(); block()
        odd.__code__ = odd.__code__.replace(co_linetable=b"\0\1")
        odd()
    """)
    frames = lab.dump(target.pid)["threads"][0]["frames"]
    assert [(frame["function"], frame["line"]) for frame in frames[:2]] == [("<module>", 5), ("odd", None)]


@on("3.14", "3.14t")
def test_one_damaged_thread_costs_only_itself(lab):
    target = lab.start("""
        import ctypes
        def damaged():
            frame_object = id(sys._getframe())
            frame = ctypes.c_size_t.from_address(frame_object + object.__basicsize__ + 8).value
            time.sleep(0.3)
            ctypes.c_size_t.from_address(frame + 8).value = 0xDEAD0  # Its caller.
            ready()
            block()
        spawn("healthy", block)
        spawn("damaged", damaged)
        block()
    """)
    threads = {thread["name"]: thread for thread in lab.dump(target.pid)["threads"]}
    assert [frame["function"] for frame in threads["damaged"]["frames"][:2]] == ["<unreadable frames>", "damaged"]
    assert [name for name, thread in threads.items() if "error" in thread] == ["damaged"]
    stacks = lab.record("--pid", target.pid, "-d", "0.2")
    assert stacks.holding("<unreadable frames>") == stacks.holding("_bootstrap") > 0
    assert "without their outer frames" in stacks.summary


@pytest.mark.parametrize(("version", "env"), [("3.8", {}), ("3.12", {}), ("3.14", {}), ("3.14t", {"PYTHON_GIL": "1"})])
def test_state_and_gil(lab, env):
    target = lab.start("spawn('sleeper', block); settle(); ready(); work()", **env)
    threads = lab.dump(target.pid)["threads"]
    assert [(thread["name"], thread["state"], thread["holds_gil"]) for thread in threads] == [
        ("MainThread", "running", True),
        ("sleeper", "blocked", False),
    ]
