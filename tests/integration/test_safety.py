"""A failed write loses no earlier file, and a path from the target leads to nothing but its own regular files."""

import contextlib
import errno
import itertools
import os
import re
import shutil
import signal
import stat
import subprocess
from pathlib import Path

import pytest
from harness import SAMPLER, Stacks, needs_root, on, wait_until
from native_lab import CALLS, dumped, library, names
from test_long_runs import finish, rotating, so_far
from test_native import THROUGH_C

POWERLESS = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
IDLE = "ready(); block()"
LONG_PROFILE = "".join(f"f{number} 1\n" for number in range(10_000, 20_000))


@pytest.fixture
def disk(lab):
    """A small file system. It is mounted in a namespace, which ends with the test."""
    (lab.folder / "disk").mkdir()
    script = 'mount -t tmpfs -o size=4m,nr_inodes=1024 none disk && exec "$@"'
    holder = lab.spawn("unshare", "--mount", "sh", "-c", script, "sh", *POWERLESS, "sh", "-c", "echo; read never")
    assert holder.stdout.readline()
    return Path(f"/proc/{holder.pid}/root{lab.folder}/disk")


def fill(disk, what):
    with pytest.raises(OSError) as error:
        for number in itertools.count():
            (disk / f"filler-{what}-{number}").write_bytes(bytes(1 << 20 if what == "blocks" else 0))
    assert error.value.errno == errno.ENOSPC


def contents(disk):
    return {path.name: path.read_bytes() for path in disk.iterdir() if not path.name.startswith("filler-")}


def command_for(lab, name):
    (lab.folder / "in.folded").write_text(LONG_PROFILE)
    if name == "record":
        return ["record", "--pid", lab.start(IDLE).pid, "-d", "0.05"]
    return {"report": ["report", "in.folded"], "diff": ["diff", "in.folded", "in.folded"]}[name]


@needs_root
def test_a_file_goes_where_a_link_of_proc_leads(lab, disk):
    lab.run(*command_for(lab, "report"), "-o", disk / "out.folded")
    assert contents(disk) == {"out.folded": LONG_PROFILE.encode()}
    assert not any((lab.folder / "disk").iterdir())


@needs_root
@pytest.mark.parametrize("what", ["blocks", "inodes"])
@pytest.mark.parametrize("name", ["record", "report", "diff"])
def test_a_full_disk_keeps_the_earlier_file(lab, disk, name, what):
    (disk / "old.html").write_text("precious")
    fill(disk, "blocks")
    fill(disk, what)
    _, err = lab.run(*command_for(lab, name), "-o", disk / "old.html", env={"TMPDIR": lab.folder}, exits=2)
    assert "No space left on device. Free some space" in err
    assert contents(disk) == {"old.html": b"precious"}


@needs_root
def test_a_file_in_a_closed_folder_is_overwritten_only_if_there_is_room(lab, disk):
    old = disk / "old.folded"
    disk.chmod(0o555)
    command = [*command_for(lab, "report"), "-o", old]
    for earlier in ("precious", LONG_PROFILE * 2):
        old.write_text(earlier)
        lab.run(*command, under=POWERLESS)
        assert old.read_text() == LONG_PROFILE
    old.write_text("precious")
    fill(disk, "blocks")
    assert "No space left" in lab.run(*command, under=POWERLESS, env={"TMPDIR": lab.folder}, exits=2)[1]
    assert old.read_text() == "precious"


@needs_root
def test_a_full_disk_keeps_what_sigusr1_wrote(lab, disk):
    flags = ["-v", "--pid", lab.start(IDLE).pid, "-o", disk / "out.folded"]
    sampler = lab.spawn(SAMPLER, *flags, env={"TMPDIR": lab.folder})
    assert any("runs CPython" in line for line in sampler.stderr)
    wait_until(lambda: so_far(sampler, Path))
    earlier = contents(disk)
    assert Stacks.parse(earlier["out.folded"].decode()).total() > 0
    fill(disk, "blocks")
    assert so_far(sampler, Path).parent == lab.folder
    assert "No space left" in finish(sampler, exits=2)
    assert contents(disk) == earlier


@needs_root
def test_a_full_disk_keeps_the_earlier_periods(lab, disk):
    sampler = rotating(lab, lab.start(IDLE), output=disk / "app.folded")
    wait_until(lambda: any(path.stat().st_size for path in disk.glob("app-*")))
    earlier = {path.name: path.read_bytes() for path in disk.glob("app-*")}
    fill(disk, "blocks")
    assert any("No space left" in line for line in sampler.stderr)
    finish(sampler, exits=2)
    assert earlier.items() <= contents(disk).items()
    assert all(name.startswith("app-") for name in contents(disk))


@contextlib.contextmanager
def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    yield writer
    os.close(writer)


@pytest.mark.parametrize("name", ["record", "report", "diff"])
def test_a_closed_stdout_leaves_a_whole_file(lab, name):
    """`record` and `report` write their files first. `report` and `diff` end as any filter does."""
    old = lab.folder / "old.html"
    old.write_text("precious")
    with closed_pipe() as pipe:
        status = 2 if name == "record" else -signal.SIGPIPE
        lab.run(*command_for(lab, name), "-f", "html", "-o", "-", "-o", old, stdout=pipe, exits=status)
    assert old.read_text().rstrip().endswith("precious" if name == "diff" else "</html>")
    assert not list(lab.folder.glob(".*"))


def test_a_closed_stderr_does_not_end_a_rotation(lab):
    with closed_pipe() as pipe:
        sampler = lab.spawn(SAMPLER, "--pid", lab.start(IDLE).pid, "--rotate", "50ms", "-o", "app.folded", stderr=pipe)
    wait_until(lambda: sum(path.stat().st_size > 0 for path in lab.folder.glob("app-*")) >= 2)
    finish(sampler)


def opened_by(lab, *arguments, under=(), faults=()):
    """The files that the sampler opened, by their real paths. O_PATH only names a file."""
    tracing = ["strace", "-ff", "-y", "--seccomp-bpf", "-e", "trace=/^open", *faults, "-o", "trace"]
    lab.run(*arguments, under=[*tracing, *under])
    calls = []
    for trace in lab.folder.glob("trace.*"):
        calls += trace.read_text().splitlines()
        trace.unlink()
    found = (re.search(r"= \d+<([^<>]*)", call) for call in calls if "O_PATH" not in call)
    return {Path(each[1]) for each in found if each}


JAILED = """
    import ctypes, jits
    calls = ctypes.CDLL("./jail/libcalls.so")
    leaf = eval(compile("lambda: block()", "../source.py", "eval"))
    callback = ctypes.CFUNCTYPE(None)
    spawn("worker", jits.emit(jits.WITH_FRAME_POINTER), callback(lambda: calls.c_outer(callback(leaf))))
    os.chdir("jail")
    os.chroot(".")
    report_and_block()
"""


@needs_root
@on("debian")
def test_paths_lead_only_to_regular_files_in_the_targets_root(lab):
    """Each file has a twin outside the root. The source's name and the debug link begin with `..`."""
    jail, build_id = lab.folder / "jail", "ab" + "cd" * 19
    jail.mkdir()
    library(lab, CALLS, f"-Wl,--build-id=0x{build_id}")
    (lab.folder / "link").write_bytes(b"../linked.debug\0" + bytes(4))
    subprocess.run(["objcopy", "--add-section=.gnu_debuglink=link", "libcalls.so"], cwd=lab.folder, check=True)
    shutil.copy(lab.folder / "libcalls.so", jail)
    # Without further capabilities, a library is opened by its path and not by its mapping.
    modest = ["setpriv", "--bounding-set=-all,+sys_chroot", "--inh-caps=-all"]
    pid = lab.start(JAILED, [*modest, lab.python]).pid
    files = ["source.py", "linked.debug", f"usr/lib/debug/.build-id/ab/{build_id[2:]}.debug"]
    files += [f"tmp/perf-{pid}.map", f"tmp/jit-{pid}.dump"]
    for name, root in itertools.product(files, (lab.folder, jail)):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("text\n")

    def opened(*command):
        paths = opened_by(lab, *command, "--native", "--pid", pid, under=modest)
        return {str(path.relative_to(lab.folder)) for path in paths if path.is_relative_to(lab.folder)}

    def opened_by_both():
        return opened("dump") | {name for name in opened("-d", "0.1", "-o", "out.html") if name[0] != "."} - {
            "out.html"
        }

    assert opened_by_both() == {f"jail/{name}" for name in [*files, "libcalls.so"]}
    baits = {
        "nothing": lambda name: None,
        "absolute link": lambda name: (jail / name).symlink_to(lab.folder / name),
        "relative link": lambda name: (jail / name).symlink_to("../" * len(Path(name).parts) + name),
        "FIFO": lambda name: os.mkfifo(jail / name),
        "device": lambda name: os.mknod(jail / name, stat.S_IFCHR | 0o666, os.stat("/dev/zero").st_rdev),
    }
    for replaced, expected in (files, {"jail/libcalls.so"}), (["libcalls.so"], set()):
        for kind, make in baits.items():
            for name in replaced:
                (jail / name).unlink(missing_ok=True)
                make(name)
            assert (opened_by_both() if expected else opened("dump")) == expected, kind


def test_split_dwarf_is_not_opened(lab):
    library(lab, CALLS, "-g", "-gsplit-dwarf")
    (split,) = lab.folder.glob("*.dwo")
    target = lab.start(THROUGH_C)
    assert "c_inner" in names(dumped(lab, target))
    assert {split, lab.folder / "libcalls.so"} & opened_by(lab, "dump", "-n", "-p", target.pid) == {
        lab.folder / "libcalls.so"
    }


def test_a_lease_on_a_file_is_not_waited_for(lab):
    (lab.folder / "leased.py").write_text("block()")
    target = lab.start("""
        import fcntl, signal
        signal.signal(signal.SIGIO, signal.SIG_IGN)
        fcntl.fcntl(os.open("leased.py", os.O_RDONLY), fcntl.F_SETLEASE, fcntl.F_WRLCK)
        spawn("worker", exec, compile("block()", "leased.py", "exec"), globals())
        report_and_block()
    """)
    assert "\n    report_and_block()\n" in lab.run("dump", "--pid", target.pid)[0]


@needs_root
def test_without_openat2_only_our_own_root_is_read(lab):
    (lab.folder / "jail").mkdir()
    (lab.folder / "jail/app.py").symlink_to(lab.folder / "app.py")
    source = "exec(compile('ready(); block()', 'app.py', 'exec'))"
    for prelude, expected in ("", True), ("os.chdir('jail'); os.chroot('.'); ", False):
        command = ["dump", "--pid", lab.start(prelude + source).pid]
        paths = opened_by(lab, *command, faults=["-e", "inject=openat2:error=ENOSYS"])
        assert (lab.folder / "app.py" in paths) == expected


def test_a_look_up_that_met_a_rename_is_tried_again(lab):
    """Linux gives up on a `..` under a root if anything on the machine was renamed meanwhile."""
    command = ["dump", "--pid", lab.start(IDLE).pid]
    assert lab.folder / "app.py" in opened_by(lab, *command, faults=["-e", "inject=openat2:error=EAGAIN:when=1..3"])
