"""`<shutdown>` holds the time from the end of the main program to the exit, and no other."""

import json
import os
import pty
import time

import pytest
from harness import ALL, SERVERS, Stacks, functions_of, name_of, on, wait_for_state

ENDS = ("3.8", "3.11", "3.12", "3.14", "3.14t", "3.15")

# It imports no `threading`, whose own shutdown would give the end of the program away.
BARE = """\
import atexit, sys, time
def handler(): time.sleep(0.2)
atexit.register(handler)
def job(): time.sleep(0.1)
job()
"""

# After `Py_FinalizeEx`, the C library's `exit` calls `usleep(300000)`.
LINGER = """
import ctypes
libc = ctypes.CDLL(None)
libc.__cxa_atexit(libc.usleep, ctypes.c_void_p(300_000), None)
"""

HOST = """
    #include <unistd.h>
    void Py_Initialize(void);
    int PyRun_SimpleString(const char*), Py_FinalizeEx(void);
    int main(void) {
      Py_Initialize();
      PyRun_SimpleString("import time\\ndef call(): time.sleep(0.1)\\ncall()");
      usleep(300000);
      PyRun_SimpleString("call()");
      usleep(300000);
      PyRun_SimpleString("class Last:\\n def __del__(self, sleep=time.sleep): sleep(0.1)\\nlast = Last()");
      Py_FinalizeEx();
      usleep(600000);
    }
"""


def roots_of(stacks, function):
    return {name_of(stack[0]) for stack in stacks if function in map(name_of, stack)}


def assert_start_up_is_not_marked(stacks):
    assert "<shutdown>" not in roots_of(stacks, "_find_and_load") | roots_of(stacks, "<module>")


@on(*ALL)
def test_each_stage_of_the_shutdown_is_in_it(lab):
    source = """
import atexit, gc
gc.disable()
def handler(): time.sleep(0.2)
atexit.register(handler)
def straggler(): time.sleep(0.2)
class Last:
    def __del__(self, clock=time.time, sleep=time.sleep, write=os.write):
        sleep(0.2)
        write(1, b"%f" % clock())
last = Last()
last.rows, last.self = [[n] for n in range(500_000)], last
threading.Thread(target=straggler).start()
ready(now=time.time())
"""
    out, _ = lab.run("-o", "times.speedscope.json", "--", lab.python, lab.script(LINGER + source))
    after = time.time()
    saved = json.loads((lab.folder / "times.speedscope.json").read_text())
    frames = [name_of(frame["name"]) for frame in saved["shared"]["frames"]]
    seconds = Stacks()
    for thread in saved["profiles"]:
        for stack, milliseconds in zip(thread["samples"], thread["weights"], strict=True):
            seconds[tuple(frames[index] for index in stack)] += milliseconds / 1000

    for function in ("_shutdown", "handler", "__del__"):
        assert roots_of(seconds, function) == {"<shutdown>"}, function
    assert roots_of(seconds, "straggler") == {"_bootstrap"}
    assert seconds["<shutdown>", "<GC>"] > 0
    assert_start_up_is_not_marked(seconds)
    truth, finalized = out.splitlines()
    ended = json.loads(truth)["now"]
    assert 0.9 * (float(finalized) + 0.3 - ended) < seconds.holding("<shutdown>") < 1.05 * (after - ended)


@on(*ENDS)
@pytest.mark.parametrize("how", ["script", "-m", "-c", "stdin", "sys.exit", "exception"])
def test_however_the_program_is_run_and_ends(lab, how):
    ending = {"sys.exit": "sys.exit(0)", "exception": "sys.excepthook = lambda *_: handler(); 1 / 0"}.get(how, "")
    (lab.folder / "bare.py").write_text(BARE + ending)
    arguments = {"-m": ["-m", "bare"], "-c": ["-c", BARE], "stdin": []}.get(how, ["bare.py"])
    stacks = lab.record("--", lab.python, *arguments, stdin=BARE, exits=int(how == "exception"))
    assert roots_of(stacks, "handler") == {"<shutdown>"}
    assert roots_of(stacks, "job") == {"_run_module_as_main" if how == "-m" else "<module>"}


@on(*ENDS)
def test_a_program_that_is_over_before_the_first_sample(lab):
    stacks = lab.record("-r", 50, "--", lab.python, "-c", "import atexit, time; atexit.register(time.sleep, 0.5)")
    assert stacks["<shutdown>",] > 0.5 * stacks.total()


@on(*ENDS)
@pytest.mark.parametrize("stage", ["atexit.register(stay)", "last = Last()"])
def test_attaching_during_the_shutdown(lab, stage):
    target = lab.start(f"""
        import atexit
        def stay(write=os.write, sleep=time.sleep): write(1, b"{{}}\\n"); sleep(1e6)
        class Last:
            def __del__(self, stay=stay): stay()
        {stage}
    """)
    wait_for_state(target.pid, "S")
    assert roots_of(lab.record("--pid", target.pid, "-d", "0.1"), "stay") == {"<shutdown>"}
    for flags in ([], ["--native"]):
        (thread,) = lab.dump(target.pid, *flags)["threads"]
        assert functions_of(thread)[0] == "<shutdown>" and "stay" in functions_of(thread)


@on("3.9", "3.14")
@pytest.mark.parametrize("flags", ["--native", "--blocking", "--mode cpu", "--mode gil", "-s"])
def test_every_kind_of_recording_has_the_marker(lab, flags):
    command = [lab.python, lab.script(LINGER + "import atexit; atexit.register(work, 0.3)")]
    if flags == "-s":
        command = [lab.python, "-c", "import subprocess, sys; subprocess.run(sys.argv[1:])", *command]
    stacks = lab.record(*flags.split(), "-r", 200, "--", *command)
    assert all("<shutdown>" in stack[:2] for stack in stacks if "work" in map(name_of, stack))
    assert stacks.holding("work") > 0
    assert all(stack.count("<shutdown>") <= 1 for stack in stacks)
    lingering = stacks.holding("<shutdown>") - stacks.holding("work")
    assert (lingering > 0.5 * stacks.holding("work")) == ("--mode" not in flags)
    if flags == "--native":
        assert roots_of(stacks, "usleep") == {"<shutdown>"}


@on(*ENDS)
def test_a_slow_start_is_no_shutdown(lab):
    (lab.folder / "sitecustomize.py").write_text("import __main__, time; __main__.__x = time.sleep(0.2)")
    (lab.folder / "long.py").write_text("import os\ndef unused():\n" + " x = [1, f(2)]\n" * 30_000 + "os._exit(0)")
    stacks = lab.record("--", lab.python, "long.py", env={"PYTHONPATH": str(lab.folder)})
    assert stacks.total() > 0 == stacks.holding("<shutdown>")


@on("3.8", "3.12", "3.14")
@pytest.mark.parametrize("arguments", [[], ["-i", "first.py"]])
def test_the_wait_of_the_repl_is_no_shutdown(lab, arguments):
    (lab.folder / "first.py").write_text("import support; support.ready()")
    ours, theirs = pty.openpty()
    repl = lab.spawn(lab.python, *arguments, stdin=theirs, env={"PYTHONSTARTUP": "first.py", "PYTHON_BASIC_REPL": "1"})
    repl.stdout.readline()
    sampler = lab.record_in_background("--pid", repl.pid)
    os.write(ours, b"support.work(0.2); support.ready()\n")
    repl.stdout.readline()
    assert "<shutdown>" not in functions_of(lab.dump(repl.pid)["threads"][0])
    repl.kill()
    sampler.communicate()
    assert lab.recorded().holding("work") > 0 == lab.recorded().holding("<shutdown>")
    os.close(ours)
    os.close(theirs)


@on(SERVERS)
def test_a_greenlet_is_no_shutdown(lab):
    source = "import gevent; gevent.spawn(work, 0.2).join(); gevent.sleep(0.2); os._exit(0)"
    stacks = lab.record("--", lab.python, lab.script(source))
    assert stacks.holding("work") > 0 == stacks.holding("<shutdown>")


@on("3.9", "3.14")
def test_the_child_of_a_fork_from_a_thread_is_not_shutting_down(lab):
    source = "spawn('forker', lambda: os.fork() or (ready(), block())); block()"
    target = lab.start(source, PYTHONWARNINGS="ignore")
    assert roots_of(lab.record("--pid", target.truth["pid"], "-d", "0.1"), "block") == {"_bootstrap"}


@on("3.8", "3.11", "3.14")
def test_a_host_shuts_down_only_within_py_finalize(lab):
    home = lab.python.parents[1]
    host = lab.compile(HOST, "host", home / f"lib/libpython{lab.version}.so", f"-Wl,-rpath,{home}/lib")
    stacks = lab.record("--", host, env={"PYTHONHOME": str(home)})
    assert roots_of(stacks, "call") == {"<module>"}
    assert roots_of(stacks, "__del__") == {"<shutdown>"}
    assert stacks.holding("<shutdown>") < 1.3 * stacks.holding("call")
