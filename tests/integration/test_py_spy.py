"""The same command lines through py-spy and through us under its name, and what py-spy's callers rely on."""

import json
import os
import re
import signal
import subprocess

import interpreters
import pytest
from harness import SAMPLER, Stacks, has_ended, needs_root, on, wait_for_state, wait_until
from test_refusals import AS_NOBODY

SHOP = """import itertools, time
class Till:
    def count(self, coins, note="change"):
        spare = [1, 2]
        any(itertools.repeat(False))
    def doze(self):
        time.sleep(1e6)
"""
PROGRAM = """
    import subprocess
    from shop.till.money import Till
    child = subprocess.Popen([sys.executable, __file__, "child"], stdout=-1) if len(sys.argv) == 1 else None
    child and child.stdout.readline()
    sleeper = spawn("sleeper", Till().doze)
    settle()
    ready(sleeper=sleeper.native_id)
    Till().count(3) if child else Till().doze()
"""


@pytest.fixture
def version():
    return "3.12"


@pytest.fixture
def ours(lab):
    (lab.folder / "py-spy").symlink_to(SAMPLER)
    return lab.folder / "py-spy"


@pytest.fixture
def both(ours):
    return interpreters.install("py-spy", "py-spy"), ours


@pytest.fixture
def target(lab):
    """Its main thread computes on one line, beside a sleeping thread and a sleeping child."""
    (lab.folder / "shop/till").mkdir(parents=True)
    for name, text in {"__init__.py": "", "till/__init__.py": "", "till/money.py": SHOP}.items():
        (lab.folder / "shop" / name).write_text(text)
    target = lab.start(PROGRAM)
    wait_until(lambda: lab.dump(target.pid)["threads"][0]["frames"][-1]["line"] == 5)
    return target


def call(lab, program, *arguments, exits=0):
    process = lab.spawn(*(program if isinstance(program, list) else [program]), *arguments, env={"RUST_BACKTRACE": "0"})
    out, err = process.communicate(timeout=60)
    assert process.returncode == exits, (program, err)
    return out, err


def recorded(lab, program, target, *flags):
    out, _ = call(lab, program, "record", "-p", target.pid, "-d", 1, "-o", "out", *flags)
    assert re.search(r"Wrote [a-z ]+ to 'out'\. Samples: [1-9]\d* Errors: \d+", out)
    return (lab.folder / "out").read_text()


def shape(value):
    """The keys and the types, without the values and the lengths of lists."""
    if isinstance(value, dict):
        return frozenset((key, shape(item)) for key, item in value.items())
    if isinstance(value, list):
        return frozenset(map(shape, value))
    return float if type(value) is int else type(value)


@pytest.mark.parametrize(
    "flags",
    ["-i", "-i -F", "-i --nolineno", "-i --full-filenames", "-i -t -s", "-i -t -r 50", "-g -F --full-filenames"],
)
def test_raw_stacks_are_the_same(lab, both, target, flags):
    theirs, ours = (
        Stacks.parse(recorded(lab, program, target, "-f", "raw", "--nonblocking", *flags.split())) for program in both
    )
    assert set(ours) == set(theirs)


def test_by_default_only_running_threads_count_at_100_hz(lab, ours, target):
    stacks = Stacks.parse(recorded(lab, ours, target, "-f", "RAW", "--hideprogress"))
    assert set(stacks) == {("<module> (app.py:10)", "count (shop/till/money.py:5)")}
    assert 0 < stacks.total() <= 100


@pytest.mark.parametrize("flags", ["-i", "-i -s -t", "-i --nolineno"])
def test_speedscope_files_are_alike(lab, both, target, flags):
    def stacks_by_name(file):
        frames = [json.dumps(frame) for frame in file["shared"]["frames"]]
        return {
            one["name"]: (one["unit"], {tuple(frames[at] for at in stack) for stack in one["samples"]})
            for one in file["profiles"]
        }

    theirs, ours = (
        json.loads(recorded(lab, program, target, "-f", "speedscope", "--nonblocking", *flags.split()))
        for program in both
    )
    assert shape(ours) == shape(theirs)
    assert stacks_by_name(ours) == stacks_by_name(theirs)
    for one in ours["profiles"]:
        assert len(one["samples"]) == len(one["weights"])
        assert min(one["weights"]) >= 0.01
        assert sum(one["weights"]) == pytest.approx(one["endValue"], rel=1e-3)
    assert lab.report("out").holding("count")


def test_chrome_traces_are_alike(lab, both, target):
    theirs, ours = (
        json.loads(recorded(lab, program, target, "-f", "chrometrace", "-i", "--nonblocking")) for program in both
    )
    assert shape(ours) == shape(theirs)
    events = [{(one["ph"], one["name"], one["pid"], *one["args"].values()) for one in file} for file in (theirs, ours)]
    assert events[0] == events[1]
    for tid in target.pid, target.truth["sleeper"]:
        thread, open_names = [event for event in ours if event["tid"] == tid], []
        for event in thread:
            if event["ph"] == "B":
                open_names.append(event["name"])
            else:
                assert open_names.pop() == event["name"]
        assert not open_names
        assert [event["ts"] for event in thread] == sorted(event["ts"] for event in thread)


def test_the_default_output_is_a_flame_graph_named_after_the_process(lab, both, target):
    for program in both:
        call(lab, program, "rec", "--pid", hex(target.pid), "-d", 1)
        (file,) = lab.folder.glob("*.svg")
        assert re.fullmatch(rf"{target.pid}-\d+-\d\d-\d\dT\d\d:\d\d:\d\d(Z|[+-]\d\d:\d\d)\.svg", file.name)
        assert "count (shop/till/money.py:5)" in file.read_text()
        file.unlink()


@pytest.mark.parametrize("flags", ["", "-s", "--full-filenames", "-l", "-ll"])
def test_dumps_are_the_same(lab, both, target, flags):
    def without_reprs(text):
        return re.sub(r"(?m)^( {12}\w+: ).*", r"\1", text)

    theirs, ours = (
        call(lab, program, "dump", "-p", target.pid, "--nonblocking", *flags.split())[0] for program in both
    )
    # Without a pause, py-spy does not know which thread has the GIL on every version.
    assert without_reprs(ours).replace("+gil", "") == without_reprs(theirs).replace("+gil", "")
    assert f'Thread {target.pid} (active+gil): "MainThread"' in ours


@pytest.mark.parametrize("flags", ["", "--locals", "--full-filenames"])
def test_the_json_of_dumps_is_the_same(lab, both, target, flags):
    theirs, ours = (
        json.loads(call(lab, program, "dump", "--json", "--nonblocking", "--pid", target.pid, *flags.split())[0])
        for program in both
    )
    assert shape(ours) == shape(theirs)
    for frame in (frame for thread in theirs + ours for frame in thread["frames"]):
        del frame["is_entry"], frame["is_shim_entry"]
        for local in frame["locals"] or []:
            del local["repr"]
    assert ours == theirs


@on("3.8", "3.11", "3.14t", "3.15")
def test_arguments_are_told_from_locals_and_secrets_stay_masked(lab, ours):
    target = lab.start("""
        def log_in(user, gone, password):
            del gone
            tries = 2
            report_when_settled()
        log_in("ada", 1, "hunter2hunter2")
    """)
    out, _ = call(lab, ours, "dump", "-l", "-p", target.pid)
    assert re.search(r"Arguments:\n +user: 'ada'\n +password: .*\n +Locals:\n +tries: 2\n", out)
    assert "hunter2" not in out


def test_native_frames_come_without_a_pause(lab, ours, target):
    strace = ["strace", "-f", "-o", "calls", "-e", "trace=ptrace,kill,tgkill", ours]
    out, _ = call(lab, strace, "dump", "--native", "-p", target.pid)
    assert re.search(r'"sleeper"\n    \w*nanosleep \(.*\)\n(    .*\n)*    doze \(shop/till/money.py:7\)', out)
    assert not re.search(r"ptrace|SIGSTOP", (lab.folder / "calls").read_text())
    assert re.search(r"nanosleep \(", recorded(lab, strace, target, "-f", "raw", "-n", "-i"))
    assert not re.search(r"ptrace|SIGSTOP", (lab.folder / "calls").read_text())


def test_a_core(lab, ours, target):
    subprocess.run(["gcore", "-o", "core", str(target.pid)], cwd=lab.folder, check=True, capture_output=True)
    out, _ = call(lab, ours, "dump", "--core", f"core.{target.pid}")
    assert '"sleeper"\n    doze (shop/till/money.py:7)\n' in out


def test_failures_have_the_same_status_and_first_line(lab, both):
    shell, gone = lab.spawn("sleep", 60), lab.spawn("true")
    gone.wait()
    for arguments in ["dump", "-p", gone.pid], ["dump", "-p", shell.pid], ["record", "-o", "out", "-p", gone.pid]:
        theirs, ours = (call(lab, program, *arguments, exits=1) for program in both)
        assert ours[0] == ""
        assert ours[1].partition("\n")[0] == theirs[1].partition("\n")[0]
    statuses = {
        "": 2,
        "dump": 2,
        "record": 2,
        "frob": 2,
        "record -f html -p 1": 2,
        "record python -c pass": 2,
        "record -o out no-such-command": 1,
        "record -F --nolineno python": 1,
        "help record": 0,
        "--version": 0,
    }
    for program in both:
        for line, status in statuses.items():
            call(lab, program, *line.split(), exits=status)
    assert not (lab.folder / "out").exists()


@needs_root
def test_a_refusal_says_permission(lab, target):
    with SAMPLER.open("rb") as program:  # Nobody may not enter the folder that it is in.
        command = [*AS_NOBODY, f"/proc/self/fd/{program.fileno()}", "py-spy", "dump", "-p", str(target.pid)]
        done = subprocess.run(command, pass_fds=[program.fileno()], capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.startswith("Permission Denied: ")


def test_sigint_ends_an_unlimited_recording_with_status_0(lab, ours, target):
    """As Dask's plugin does."""
    flags = f"--pid {target.pid} --output out --format speedscope --duration unlimited --idle --nonblocking"
    sampler = lab.spawn(ours, "record", *flags.split())
    assert "Sampling process 100 times a second" in sampler.stdout.readline()
    sampler.send_signal(signal.SIGINT)
    assert sampler.wait(60) == 0
    assert "profiles" in json.loads((lab.folder / "out").read_text())
    wait_for_state(target.pid, "R")


def test_a_process_dumps_itself_and_its_children(lab, ours):
    """As PyTorch does."""
    script = lab.script(f"""
        import subprocess
        def report():
            return subprocess.check_output([{str(ours)!r}, "dump", "--pid", str(os.getpid()), "--native", "-s"])
        print(report().decode())
    """)
    out, err = lab.spawn(lab.python, script).communicate(timeout=60)
    assert "    report (app.py:5)\n" in out, err
    assert out.count("Process ") == 1


def test_a_command_needs_no_dashes_and_its_status_is_not_passed_on(lab, ours):
    script = lab.script("print('said'); work(0.5); sys.exit(3)")
    out, _ = call(lab, ours, "record", "-f", "raw", lab.python, script, "-o", "out")
    assert "said\n" in out
    assert Stacks.parse((lab.folder / "out").read_text()).holding("work")
    call(lab, ours, "record", "-f", "raw", "--", lab.python, "-c", "pass")
    assert len(list(lab.folder.glob("python-*.txt"))) == 1


@pytest.mark.parametrize("status", [0, 3])
def test_captured_output_is_shown_only_if_the_command_fails(lab, ours, status):
    script = lab.script(f"print('said', repr(sys.stdin.read())); work(0.1); sys.exit({status})")
    sampler = lab.spawn(ours, "record", "--capture", "-o", "out", "--", lab.python, script)
    out, err = sampler.communicate("typed", timeout=60)
    assert sampler.returncode == 0
    assert "said" not in out
    assert ("said ''" in err) == bool(status)


def test_captured_output_is_shown_if_the_command_fails_as_we_end_it(lab, ours):
    script = lab.script("import signal; signal.signal(15, lambda *_: sys.exit('failed')); open('up', 'w'); work()")
    sampler = lab.spawn(ours, "record", "--capture", "-o", "out", "--", lab.python, script)
    wait_until((lab.folder / "up").exists)
    sampler.terminate()
    assert "failed" in sampler.communicate(timeout=60)[1]


@pytest.mark.parametrize("is_interrupted", [False, True])
def test_a_command_ends_with_the_recording_and_may_clean_up(lab, ours, is_interrupted):
    script = lab.script("""
        import signal
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(Path("cleaned").touch()))
        ready()
        block()
    """)
    sampler = lab.spawn(ours, "record", "-i", "-o", "out", "-d", 600 if is_interrupted else 4, lab.python, script)
    pid = json.loads(next(line for line in sampler.stdout if line.startswith("{")))["pid"]
    if is_interrupted:
        sampler.send_signal(signal.SIGINT)
    assert sampler.wait(60) == 0
    assert has_ended(pid)
    assert (lab.folder / "cleaned").exists()


def test_top_takes_a_delay_and_leaves_idle_threads_out(lab, target):
    for flags, shows_sleeper in ([], False), (["--idle"], True):
        top = lab.spawn(SAMPLER, "py-spy", "top", "--pid", target.pid, "--delay", 0.2, "--nonblocking", *flags)
        rows = []
        for line in top.stdout:
            rows += re.findall(r"^ *[\d.]+% +[\d.]+% .* (Till\.\w+)", line)
            if rows.count("Till.count") == 3:
                break
        os.kill(top.pid, signal.SIGINT)
        top.communicate(timeout=60)
        assert top.returncode == 0
        assert ("Till.doze" in rows) == shows_sleeper
