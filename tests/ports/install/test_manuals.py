"""The man page in its formatters, and the completions in their shells, as the tarball installs them."""

import os
import pty
import re
import select
import subprocess

import pytest
from test_packages import ROOT, released, run

# What each shell is started with, and the line that turns its completion on.
SHELLS = {
    "bash": (["bash", "--norc"], "source /usr/share/bash-completion/bash_completion"),
    "bare bash": (["bash", "--norc"], "source $XDG_DATA_HOME/bash-completion/completions/pystack-sample"),
    "zsh": (["zsh", "-f"], "fpath+=($XDG_DATA_HOME/zsh/site-functions); autoload compinit; compinit -u -D"),
    "sourcing zsh": (["zsh", "-f"], "autoload compinit; compinit -u -D; source $XDG_DATA_HOME/zsh/site-functions/_*"),
    "fish": (["fish"], "true"),
}


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    run("tar", "-xf", released("*.tar.gz"), "--strip-components", "1", "-C", folder)
    (folder / "share/fish/generated_completions").mkdir()  # Or fish would leave a process behind to fill it.
    return folder


@pytest.fixture(scope="module")
def options(prefix):
    """The long options of each command, by --help."""
    program = prefix / "bin/pystack-sample"
    commands = re.findall(r"(?m)^  (\w+)  ", run(program, "--help").partition("Subcommands:")[2])
    assert {"record", "dump", "top", "report", "diff"} <= set(commands)
    return {name: re.findall(r"(?m)^  (?:-\w,)?(--[\w-]+)", run(program, name, "--help")) for name in commands}


@pytest.fixture(scope="module", params=SHELLS)
def enter(request, prefix, tmp_path_factory):
    """Types arguments into the shell, tabs included, and gives those that the program then gets."""
    home = tmp_path_factory.mktemp("home")
    (home / "bin").mkdir()
    (home / "folder").mkdir()
    (home / "folded file.txt").touch()
    for name in ("pystack-sample", "some-python"):
        (home / "bin" / name).write_text('#!/bin/sh\nprintf "<<"; printf "%s|" "$@"; echo ">>"\n')
        (home / "bin" / name).chmod(0o755)
    command, setup = SHELLS[request.param]
    ours, theirs = pty.openpty()
    env = {"HOME": home, "PATH": f"{home}/bin:/usr/bin:/bin", "XDG_DATA_HOME": prefix / "share", "TERM": "xterm"}
    shell = subprocess.Popen(["setsid", "-cw", *command], stdin=theirs, stdout=theirs, stderr=theirs, cwd=home, env=env)
    os.close(theirs)

    def type_line(line):
        os.write(ours, f"{line}\n".encode())
        screen = ""
        while not (found := re.search(r"<<(.*)\|>>", screen)):
            assert select.select([ours], [], [], 60)[0], screen
            screen += os.read(ours, 65536).decode(errors="replace")
        return [word.rstrip("/=") for word in found[1].split("|")]

    type_line(f"{setup}; pystack-sample")
    yield lambda arguments: type_line(f"pystack-sample {arguments}")
    shell.kill()
    shell.wait()
    os.close(ours)


def test_each_command_and_option_is_completed(enter, options):
    for command, names in options.items():
        assert enter(f"{command[:-1]}\t") == [command]
        for name in names:
            if sum(other.startswith(name[:-1]) for other in names) == 1:
                assert enter(f"{command} {name[:-1]}\t") == [command, name]


@pytest.mark.parametrize(
    ("typed", "last"),
    [
        ("--subp\t", "--subprocesses"),
        ("-v du\t", "dump"),
        ("dump --verb\t", "--verbose"),
        ("dump --rota\t", "--rota"),
        ("--mode g\t", "gil"),
        ("--mode=g\t", "--mode=gil"),
        ("record -f spe\t", "speedscope"),
        ("diff -f spe\t", "spe"),
        ("top --sort to\t", "total"),
        ("generate z\t", "zsh"),
        ("--rate folde\t", "folde"),
        ("-o folded\t", "folded file.txt"),
        ("report a.html folded\t", "folded file.txt"),
        ("diff a.html folded\t", "folded file.txt"),
        ("report --source fol\t", "folder"),
        ("-r 5 -- some-p\t", "some-python"),
        ("top -- some-python folded\t", "folded file.txt"),
        ("-- some-python --subp\t", "--subp"),
    ],
)
def test_what_fits_the_place_is_completed(enter, typed, last):
    assert enter(typed)[-1] == last


def test_the_man_page(prefix, options):
    assert run("mandoc", "-T", "lint", "-W", "error", prefix / "share/man/man1/pystack-sample.1") == ""
    shown = subprocess.run(
        ["man", "--warnings=w", "pystack-sample"],
        env={"PATH": f"{prefix}/bin:/usr/bin:/bin", "LC_ALL": "C", "MANWIDTH": "100"},
        capture_output=True,
        text=True,
    )
    assert (shown.returncode, shown.stderr) == (0, "")
    sections = dict(re.findall(r"(?m)^(?:   )?(\w[\w ]*)\n((?: {7}.*\n|\n)*)", shown.stdout))
    for command, names in options.items():
        assert re.findall(r"\n\n {7}(?:-\w, )?(--[\w-]+)", sections[command]) == names[1:]
    documented = re.findall(
        r"(?m)^\| ([\d, ]+) \|", (ROOT / "docs/reference/commands.md").read_text().partition("## Exit status")[2]
    )
    assert re.findall(r"(?m)^ {7}(\d+(?:, \d+)*) ", sections["EXIT STATUS"]) == documented
