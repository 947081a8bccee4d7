"""--delay, SIGUSR1, --rotate, --on-rotate and --keep."""

import gzip
import os
import re
import signal
import time

import pytest
from harness import SAMPLER, Stacks, has_ended, is_free, needs_root, wait_until

TWO_PHASES = """
    def first(): input()
    def second(): block()
    ready()
    first()
    second()
"""
FAMILY = """
    import asyncio
    async def nap():
        await asyncio.sleep(1e6)
    def child(): block()
    if not os.fork():
        child()
    spawn("loop", asyncio.run, nap())
    report_when_settled()
"""


def files(lab, pattern="app-*"):
    return sorted(lab.folder.glob(pattern))


def stacks_in(path):
    return Stacks.parse(path.read_text())


def rotating(lab, target, *flags, output="app.folded"):
    return lab.spawn(SAMPLER, "--pid", target.pid, "--rotate", "50ms", "-o", output, *flags, env={"TMPDIR": lab.folder})


def finish(sampler, exits=0):
    sampler.terminate()
    err = sampler.communicate(timeout=60)[1]
    assert sampler.returncode == exits, err
    return err


def so_far(sampler, read):
    sampler.send_signal(signal.SIGUSR1)
    answer = next(line for line in sampler.stderr if line.startswith("Wrote ") or "no sample to write" in line)
    return answer.startswith("Wrote ") and read(answer.split()[1])


def test_a_delay_skips_the_warm_up(lab):
    target = lab.start(TWO_PHASES)
    start = time.monotonic()
    stacks = lab.record("--pid", target.pid, "--delay", "0.3", "-d", "0.1")
    assert time.monotonic() - start >= 0.4
    assert "in 0.10 s" in stacks.summary
    assert stacks.total() <= 100


def test_a_run_that_ends_within_the_delay_says_so(lab):
    target = lab.start(TWO_PHASES)
    sampler = lab.record_in_background("--pid", target.pid, "--delay", "1h")
    target.kill()
    assert "ended within --delay" in sampler.stderr.read()
    assert sampler.wait(20) == 0
    assert not lab.recorded()


@pytest.mark.parametrize(("flags", "waiting"), [([], "first"), (["--native"], "PyFile_GetLine")])
def test_sigusr1_writes_what_there_is_so_far(lab, flags, waiting):
    target = lab.start(TWO_PHASES)
    sampler = lab.record_in_background("--pid", target.pid, *flags)
    wait_until(lambda: so_far(sampler, lambda _: lab.recorded().holding(waiting)))
    early = lab.recorded()
    assert not early.holding("second")
    time.sleep(0.05)
    print(file=target.stdin, flush=True)
    wait_until(lambda: so_far(sampler, lambda _: lab.recorded().holding("second")))
    finish(sampler)
    whole = lab.recorded()
    # A count is a rounded weight, and may be rounded the other way later.
    assert all(whole[stack] >= count - 1 for stack, count in early.items()) and whole.total() > early.total()


def test_sigusr1_leaves_stdout_and_the_command_alone(lab):
    sampler = lab.spawn(SAMPLER, "-o", "-", "--", lab.python, lab.script("ready(); input()"))
    assert "pid" in sampler.stderr.readline()
    wait_until(lambda: so_far(sampler, lambda name: stacks_in(lab.folder / name)))
    out, _ = sampler.communicate("\n", timeout=60)
    assert sampler.returncode == 0
    assert Stacks.parse(out).holding("<module>")


def test_sigusr1_before_the_first_sample_replaces_nothing(lab):
    (lab.folder / "out.folded").write_text("precious 1\n")
    sampler = lab.record_in_background("--pid", lab.start(TWO_PHASES).pid, "--delay", "1h")
    assert not so_far(sampler, str)
    assert lab.recorded() == {("precious",): 1}


def test_rotation_does_not_hide_that_there_is_no_python(lab):
    sleeper = lab.spawn("sleep", 600)
    lab.run("--pid", sleeper.pid, "-s", "--rotate", "50ms", "-d", "0.3", "-o", "app.folded", exits=5)
    assert not files(lab)


def test_each_sample_is_in_one_period(lab):
    target = lab.start("report_when_settled()")
    _, err = lab.run("--pid", target.pid, "--rotate", "100ms", "-d", "0.6", "--label", "zone=a b", "-r", 200)
    written = files(lab, "pystack-sample-*")
    assert all(re.fullmatch(r"pystack-sample-\d{8}T\d{6}Z-\d{6}\.pb\.gz", file.name) for file in written)
    periods = re.findall(r"([\d,]+) samples in ([\d.]+) s", err)
    assert 1 <= len(written) == len(periods) <= 6
    assert sum(float(seconds) for _, seconds in periods) <= 0.6 + 0.005 * len(periods)
    merged = Stacks.parse(lab.run("report", *written, "-o", "-")[0])
    assert merged.total() == sum(int(count) for count, _ in periods) <= 120
    assert all(b"zone=a b" in gzip.decompress(file.read_bytes()) for file in written)


@pytest.mark.parametrize(
    ("flags", "names"),
    [(["-s"], {"child", "run"}), (["--tasks"], {"nap"}), (["-s", "-n"], {"child", "run", "epoll_wait"})],
)
def test_later_periods_are_like_the_first(lab, flags, names):
    target = lab.start(FAMILY)
    sampler = rotating(lab, target, *flags)
    wait_until(lambda: sum(all(map(stacks_in(file).holding, names)) for file in files(lab)) >= 3, 60)
    finish(sampler)
    assert is_free(target.pid)


def test_tables_that_have_grown_are_dropped_without_a_new_attach(lab):
    target = lab.start("""
        def down(depth): down(depth - 1) if depth else input()
        sys.setrecursionlimit(9999)
        for number in range(9):
            exec(f"def root_{number}(): down(4000)\\nspawn('deep', root_{number})")
        report_when_settled()
    """)
    sampler = rotating(lab, target, "-v", "-r", 50, "-F", output="app.pb.gz")
    counts = []
    while len(counts) < 4:
        line = next(sampler.stderr)
        assert not (counts and "runs CPython" in line)
        counts += map(int, re.findall(r"^([1-9]\d*) samples", line))
    assert all(count % 10 == 0 for count in counts)
    finish(sampler)


def test_sigusr1_ends_a_period_early(lab):
    sampler = lab.spawn(SAMPLER, "-v", "-p", lab.start(TWO_PHASES).pid, "--rotate", "1h", "-o", "my.app.folded")
    assert any("runs CPython" in line for line in sampler.stderr)
    assert so_far(sampler, str).endswith("Z-000001.folded")
    assert re.fullmatch(r"my\.app-\w+-000002\.folded", so_far(sampler, str))


def test_only_the_last_periods_are_kept(lab):
    old = lab.folder / "app-20200101T000000Z-000001.folded"
    old.write_text("precious")
    sampler = rotating(lab, lab.start(TWO_PHASES), "--keep", 2)
    assert any("000004" in line for line in sampler.stderr)
    finish(sampler)
    first, *numbers = (int(file.stem[-6:]) for file in files(lab))
    assert (first, old.read_text()) == (1, "precious")
    assert numbers[0] >= 3
    assert numbers == [numbers[0], numbers[0] + 1]


def test_a_period_that_cannot_be_written_does_not_end_the_run(lab):
    folder = lab.folder / "profiles"
    folder.mkdir()
    sampler = rotating(lab, lab.start(TWO_PHASES), output="profiles/app.folded")
    assert any("Wrote" in line for line in sampler.stderr)
    folder.rename(lab.folder / "away")
    assert any("warning: cannot write" in line for line in sampler.stderr)
    folder.mkdir()
    wait_until(lambda: list(folder.glob("app-*")))
    assert "periods could not be written" in finish(sampler, exits=2)


def test_a_period_that_went_elsewhere_is_handed_over_from_there(lab):
    folder = lab.folder / "profiles"
    folder.mkdir()
    sampler = rotating(
        lab, lab.start(TWO_PHASES), "--on-rotate", "echo sent", "--keep", 0, output="profiles/app.folded"
    )
    sent = (line for line in sampler.stderr if line.startswith("sent "))
    assert next(sent).startswith(f"sent {folder}/app-")
    folder.rename(lab.folder / "away")
    rescued = next(line.split()[1] for line in sampler.stderr if line.startswith(f"sent {lab.folder}/pystack-sample-"))
    finish(sampler, exits=2)
    assert not os.path.exists(rescued)


def test_a_command_with_other_variables_still_gets_the_file(lab):
    (lab.folder / "sent").mkdir()
    sampler = rotating(lab, lab.start(TWO_PHASES), "--on-rotate", "cp -t $TMPDIR/sent")
    wait_until(lambda: files(lab, "sent/app-*"))
    finish(sampler)


def test_only_a_second_signal_gives_up_the_last_file_and_its_command(lab):
    command = 'sleep 600 & echo $! > pid; wait; : "$1"'
    flags = ["--rotate", "1h", "-d", "0.1", "-o", "app.folded", "--on-rotate", command]
    sampler = lab.spawn(SAMPLER, "-p", lab.start(TWO_PHASES).pid, *flags)
    wait_until(lambda: (lab.folder / "pid").exists() and (lab.folder / "pid").read_text())
    sampler.terminate()
    assert any("Another signal ends us" in line for line in sampler.stderr)
    wait_until(lambda: sampler.terminate() or sampler.poll() == 143)
    wait_until(lambda: has_ended((lab.folder / "pid").read_text().strip()))
    assert files(lab)


def numbers_in(lab, pattern="app-*"):
    return [int(file.stem[-6:]) for file in files(lab, pattern)]


def run_periods(lab, count, command, *flags):
    """Gives the number of periods, which is at least `count`, and stderr. No command falls behind."""
    sampler = lab.spawn(
        SAMPLER, "-v", "-p", lab.start(TWO_PHASES).pid, "--rotate", "1h", "-o", "app.folded", *flags,
        "--on-rotate", f'echo "ran on $1"; {command}',
    )  # fmt: skip
    assert any("runs CPython" in line for line in sampler.stderr)
    err = ""
    for _ in range(count):
        sampler.send_signal(signal.SIGUSR1)
        for line in sampler.stderr:
            err += line
            if line.startswith("ran on "):
                break
    sampler.terminate()
    err += sampler.stderr.read()
    assert sampler.wait(60) == 0, err
    return err.count("Wrote "), err


def test_files_stay_when_their_command_succeeds(lab):
    periods, _ = run_periods(lab, 3, "true")
    assert numbers_in(lab) == list(range(1, periods + 1))
    assert periods >= 3


def test_keep_leaves_the_last_periods_and_one_whose_command_failed(lab):
    periods, err = run_periods(lab, 6, "case $1 in *000002.folded) exit 7;; esac", "--keep", 2)
    assert numbers_in(lab) == [2, periods - 1, periods]
    assert "removed" not in err


def test_keep_bounds_an_outage_and_names_each_file_that_it_gives_up(lab):
    periods, err = run_periods(lab, 5, "false", "--keep", 2)
    assert numbers_in(lab) == [periods - 1, periods]
    removed = re.findall(r"warning: --keep 2 removed app-\w+-(\d+)\.folded, on which .* never succeeded", err)
    assert list(map(int, removed)) == list(range(1, periods - 1))


def test_keep_0_never_removes_a_file_whose_command_failed(lab):
    periods, _ = run_periods(lab, 3, "false", "--keep", 0)
    assert numbers_in(lab) == list(range(1, periods + 1))


def test_keep_spares_the_files_that_wait_for_their_command(lab):
    command = 'until test -e go; do sleep 0.01; done; cp "$1" "sent-${1##*-}"'
    flags = ["--rotate", "1h", "-o", "app.folded", "--keep", 1, "--on-rotate", command]
    sampler = lab.spawn(SAMPLER, "-v", "-p", lab.start(TWO_PHASES).pid, *flags)
    assert any("runs CPython" in line for line in sampler.stderr)
    for _ in range(4):
        assert so_far(sampler, str)
    assert numbers_in(lab) == [1, 2, 3, 4]
    (lab.folder / "go").touch()
    finish(sampler)
    assert numbers_in(lab, "sent-*")[:4] == [1, 2, 3, 4]
    assert numbers_in(lab) == numbers_in(lab, "sent-*")[-1:]


def test_under_keep_0_a_file_goes_when_its_command_succeeds_and_stays_when_it_fails(lab):
    command = 'case $1 in *000001.folded) exit 7;; esac; cp "$PYSTACK_FILE" "sent-${1##*-}"; echo "$PYSTACK_LABELS"'
    labels = ["--label", "b=$x'", "--label", "a=1"]
    sampler = rotating(lab, lab.start(TWO_PHASES), "--on-rotate", command, "--keep", 0, *labels)
    wait_until(lambda: len(files(lab, "sent-*")) >= 2)
    err = finish(sampler)
    (kept,) = files(lab)
    assert f"ended with status 7. {kept.name} is kept" in err
    assert len(files(lab, "sent-*")) == err.count("Wrote ") - 1 == err.count("a=1,b=$x'\n")


def test_a_command_that_hangs_holds_up_nothing(lab):
    command = 'until test -e go; do sleep 0.01; done; : "$1"'
    target = lab.start(TWO_PHASES)
    sampler = lab.spawn(SAMPLER, "-p", target.pid, "--rotate", "10ms", "-o", "app.folded", "--on-rotate", command)
    assert any("16 files behind" in line for line in sampler.stderr)
    assert len(files(lab)) >= 17
    (lab.folder / "go").touch()
    finish(sampler)
    assert files(lab)


def test_a_command_is_killed_with_its_children_when_its_time_is_up(lab):
    command = 'sleep 600 & echo $! >> pids; wait; : "$1"'
    sampler = rotating(lab, lab.start(TWO_PHASES), "--on-rotate", command, "--on-rotate-timeout", "100ms")
    assert any("was killed after 0.1 s" in line and (lab.folder / "pids").exists() for line in sampler.stderr)
    finish(sampler)
    wait_until(lambda: all(map(has_ended, (lab.folder / "pids").read_text().split())))
    assert files(lab)[0].name.endswith("000001.folded")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--rotate", "1s", "-o", "-"], "--rotate writes files"),
        (["--rotate", "1s", "-o", "missing/app.pb.gz"], "Create its folder"),
        (["--on-rotate", "true"], "--rotate"),
        (["--rotate", "1s", "--on-rotate", "gzip | upload $URL"], "would not get the file"),
        (["--rotate", "1s", "--on-rotate", "awk '{print $1}' | sort"], "would not get the file"),
        (["--rotate", "1s", "--keep", "0"], "add --on-rotate"),
        (["--rotate", "1s", "--keep", "-1"], "not a count"),
        (["--label", "zone"], "KEY=VALUE"),
        (["--label", "1st=a"], "KEY=VALUE"),
        (["--rotate", "1s", "--on-rotate", "true", "--label", "a=b,c=d"], "commas"),
    ],
)
def test_wrong_usage(lab, arguments, words):
    assert words in lab.run("--pid", 4194303, *arguments, exits=2)[1]


def test_what_a_period_lacks_is_said_once(lab):
    target = lab.start(FAMILY)
    sampler = rotating(lab, target)
    wait_until(lambda: len(files(lab)) > 40)
    assert finish(sampler).count("Child processes were left out") == 1


@needs_root
def test_under_sudo_the_command_can_open_its_stderr(lab):
    command = 'echo "got $1 as $(id -u)" > /dev/stderr'
    flags = ["-d", 0.2, "--rotate", "1s", "--on-rotate", command, "-o", "app.folded"]
    lab.folder.chmod(0o777)
    said = lab.run("--pid", lab.start(FAMILY).pid, *flags, env={"SUDO_UID": "65534", "SUDO_GID": "65534"})[1]
    assert re.search(r"got \S+ as 65534\n", said)
