"""A program file that is setuid, setgid or has capabilities gives its caller nothing but the reading of processes."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import SAMPLER, Stacks, needs_root

pytestmark = needs_root

NOBODY = 65534
AS_NOBODY = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
GENEROUS = "cap_sys_ptrace,cap_dac_read_search,cap_dac_override,cap_fowner,cap_chown,cap_setuid+ep"


class Installed:
    """A copy of the sampler that only root and nobody's group can run, in a folder of root's."""

    def __init__(self, lab, folder):
        self.lab = lab
        self.folder = folder
        folder.chmod(0o755)
        self.program = Path(shutil.copy(SAMPLER, folder))
        os.chown(self.program, 0, NOBODY)
        self.program.chmod(0o750)
        self.own = folder / "own"
        self.own.mkdir()
        os.chown(self.own, NOBODY, NOBODY)
        # Its contents are open to all, but only with a capability can the caller get there.
        self.closed = folder / "closed"
        (self.closed / "open").mkdir(parents=True)
        (self.closed / "open").chmod(0o777)
        self.closed.chmod(0o700)

    def setcap(self, capabilities):
        subprocess.run(["/sbin/setcap", capabilities, self.program], check=True)

    def run(self, *arguments, exits=0, under=AS_NOBODY):
        process = self.lab.spawn(*under, "env", "-C", self.own, self.program, *arguments)
        out, err = process.communicate(timeout=60)
        assert process.returncode == exits, err
        return out, err


@pytest.fixture
def installed(lab):
    # Others cannot enter pytest's folders, and /tmp is often mounted nosuid.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        yield Installed(lab, Path(folder))


def capabilities_in(status):
    return {line[:6]: int(line[7:], 16) for line in status.splitlines() if line.startswith(("CapPrm", "CapEff"))}


@pytest.mark.parametrize(
    ("owner", "mode", "whose"), [((0, NOBODY), 0o4750, "user 0"), ((NOBODY, 0), 0o2550, "group 0")]
)
def test_setuid_and_setgid_are_refused_before_anything_is_done(installed, owner, mode, whose):
    os.chown(installed.program, *owner)
    installed.program.chmod(mode)
    for arguments, status in [
        (["-o", "out.folded", "--", "touch", "ran"], 125),
        (["dump", "--pid", 1], 4),
        (["report", "/dev/null", "-o", "out.folded"], 4),
        (["--no-such-flag"], 4),
    ]:
        out, err = installed.run(*arguments, exits=status)
        assert out == ""
        assert all(words in err for words in ["setuid or setgid", whose, "sudo", "setcap"])
    assert not list(installed.own.iterdir())


@pytest.mark.parametrize("capabilities", ["cap_sys_ptrace+ep", GENEROUS])
def test_file_capabilities_serve_to_read_another_user_s_process(lab, installed, capabilities):
    target = lab.start("report_when_settled()")
    installed.run("dump", "--pid", target.pid, exits=4)
    installed.setcap(capabilities)
    assert "<module>" in installed.run("dump", "--pid", target.pid)[0]
    installed.run("--pid", target.pid, "-d", "0.2", "-o", "out.folded")
    assert Stacks.parse((installed.own / "out.folded").read_text()).holding("<module>")
    assert (installed.own / "out.folded").stat().st_uid == NOBODY


def test_sampling_goes_on_with_them_after_a_file_is_written(lab, installed):
    installed.setcap("cap_sys_ptrace+ep")
    installed.run("--pid", lab.start("ready(); block()").pid, "--rotate", "300ms", "-d", "0.9", "-o", "app.folded")
    assert Stacks.parse(max(installed.own.iterdir()).read_text()).holding("block")


def test_commands_get_none_and_we_keep_only_those_for_reading(lab, installed):
    installed.setcap(GENEROUS)
    out, _ = installed.run("-o", "out.folded", "--", "sh", "-c", "cat /proc/$$/status; exit 9", exits=9)
    assert capabilities_in(out) == {"CapPrm": 0, "CapEff": 0}
    rotation = ["--pid", lab.start("ready(); block()").pid, "-d", "0.2", "--rotate", "1h", "--on-rotate"]
    assert capabilities_in(installed.run(*rotation, 'cat /proc/$$/status; : "$1"')[1]) == {"CapPrm": 0, "CapEff": 0}
    ours = capabilities_in(installed.run(*rotation, 'cat /proc/$PPID/status; : "$1"')[1])
    assert ours["CapPrm"] == 1 << 19 | 1 << 2  # CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH


def test_they_start_no_program_that_the_caller_could_not(installed):
    installed.setcap(GENEROUS)
    installed.run("-o", "out.folded", "--", shutil.copy("/bin/true", installed.closed / "open"), exits=126)


def test_they_write_no_file_that_the_caller_could_not(lab, installed):
    installed.setcap(GENEROUS)
    pid = lab.start("ready(); block()").pid
    precious = installed.folder / "precious.folded"
    precious.write_text("precious 1\n")
    through_target = f"/proc/{pid}/root{installed.own}/new.folded"
    for path in [precious, installed.folder / "new.folded", installed.closed / "open/new.folded", through_target]:
        for command in [["record", "-d", "0.1", "--pid", pid], ["top", "-d", "0.1", "--pid", pid]]:
            assert "Permission denied" in installed.run(*command, "-o", path, exits=2)[1]
    assert precious.read_text() == "precious 1\n"
    assert not list(installed.folder.rglob("new.*"))


def test_they_read_no_input_that_the_caller_could_not(installed):
    installed.setcap(GENEROUS)
    secret = installed.closed / "secret"
    secret.write_text("hunter 2\n")
    for arguments in [["report", secret], ["diff", secret, secret], ["dump", "--core", secret]]:
        assert "Permission denied" in installed.run(*arguments, exits=2)[1]


def test_capabilities_that_the_caller_hands_down_stay_the_caller_s(installed):
    ambient = [*AS_NOBODY, "--inh-caps=+dac_override", "--ambient-caps=+dac_override"]
    installed.run("-o", installed.folder / "new.folded", "--", "true", under=ambient)
    assert (installed.folder / "new.folded").exists()
