"""Which file a command's name stands for, and what a batch file gets."""

import json
import shutil

import pytest
import wine
from wine_lab import SAMPLER

# Wine makes its own PATH and PATHEXT, so a Python starts the sampler with the test's.
STARTER = """
import json, os, subprocess, sys
variables, command = json.loads(sys.stdin.read())
sys.exit(subprocess.run(command, env={**os.environ, **variables}).returncode)
"""
DECOY = "int main(void) { return 99; }"


def launch(lab, *command, exits=0, sampler=SAMPLER, **variables):
    starter = lab.spawn(lab.python, "-c", STARTER)
    command = [wine.path_of(sampler), "-r", "50", "-o", "out.folded", "--", *command]
    out, err = starter.communicate(json.dumps([variables, command]), timeout=120)
    assert starter.returncode == exits, err
    return out, err


def batch_file(lab, name, *arguments):
    """It starts Python with these arguments and then its own."""
    path = lab.folder / name
    path.parent.mkdir(exist_ok=True)
    path.write_text(f'@"{wine.path_of(lab.python)}" {" ".join(arguments)} %*\n', newline="\r\n")
    return path


def test_neither_our_folder_nor_the_working_one_is_searched(lab):
    (lab.folder / "ours").mkdir()
    sampler = shutil.copy(SAMPLER, lab.folder / "ours")
    shutil.copy(lab.compile(DECOY, "python.exe", compiler=wine.COMPILER), lab.folder / "ours")
    path = f";{wine.path_of(lab.python.parent)}"
    for name in ("python", "PYTHON.exe"):
        out, _ = launch(lab, name, "-c", "import sys; print(sys.executable)", sampler=sampler, PATH=path)
        assert out.strip().lower() == wine.path_of(lab.python).lower()
    assert "cannot run python: there is no such command" in launch(lab, "python", exits=127, PATH="C:\\")[1]


def test_path_is_searched_in_order_with_each_extension(lab):
    lab.script("print(sys.argv[1]); work(0.5)")
    for name in ("a/tool.cmd", "a/tool.bat", "b c/tool.bat", "a/tool3.1.bat"):
        batch_file(lab, name, "app.py", f'"{name}"')
    (lab.folder / "none/tool.bat").mkdir(parents=True)
    (lab.folder / "none/tool").write_text("#!/bin/sh\n")

    def found(name, folders, extensions):
        path = ";".join(f'"{wine.path_of(lab.folder / folder)}"' for folder in folders)
        return launch(lab, name, PATH=path, PATHEXT=extensions)[0].strip()

    assert found("tool", ["none", "a", "b c"], ".EXE;.BAT;.CMD") == "a/tool.bat"
    assert lab.recorded().holding("work")
    assert found("tool", ["a", "b c"], ".CMD;.BAT") == "a/tool.cmd"
    assert found("tool", ["b c", "a"], ".CMD;.BAT") == "b c/tool.bat"
    assert found("tool.cmd", ["b c", "a"], ".BAT;.CMD") == "a/tool.cmd"
    assert found("tool3.1", ["a"], "") == "a/tool3.1.bat"
    assert found("b c/tool", ["a"], ".BAT") == "b c/tool.bat"
    assert "Give a program" in launch(lab, ".\\app.py", exits=126)[1]


@pytest.mark.parametrize("name", [".\\tool", ".\\tool.BAT. "])
def test_a_batch_file_gets_its_arguments_as_text(lab, name):
    lab.script("ready(arguments=sys.argv[1:]); work(0.5); sys.exit(7)")
    batch_file(lab, "tool.bat", "app.py")
    arguments = ["plain", "", "a b", "a&echo>made", "a|b", "<a>", "a^b", "(a)", "a=b,c;d", "!OS!", "ends\\", "a b\\"]
    arguments += ['say "x"', '"&echo>made&"', 'a\\"b']
    out, _ = launch(lab, name, *arguments, exits=7)
    assert json.loads(out)["arguments"] == arguments
    assert not (lab.folder / "made").exists()


@pytest.mark.parametrize("argument", ["a\necho b", "%OS%"])
def test_what_quotes_do_not_protect_is_refused_to_a_batch_file(lab, argument):
    batch_file(lab, "tool.bat", "-V")
    out, err = launch(lab, ".\\tool", argument, exits=126)
    assert "line break" in err and not out
