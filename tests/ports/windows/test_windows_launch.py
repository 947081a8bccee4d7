"""Commands, their children, venvs, and names that need UTF-16."""

import json
import os
import re

import pytest
from harness import Stacks, assert_same_stacks, on
from wine_lab import SAMPLER, USUAL

FAMILY = """
    import multiprocessing
    def in_child(): work(2)
    def in_parent(child): child.join()
    if __name__ == "__main__":
        child = multiprocessing.Process(target=in_child)
        child.start()
        in_parent(child)
"""


def make_venv(lab):
    # Wine 8 lacks CopyFile2.
    code = "import _winapi, venv; vars(_winapi).pop('CopyFile2', None); venv.create('venv')"
    maker = lab.spawn(lab.python, "-c", code)
    assert maker.communicate(timeout=120) and maker.returncode == 0
    return lab.folder / "venv/Scripts/python.exe"


@on(*USUAL)
def test_a_command_gets_its_arguments_and_streams_and_gives_its_status(lab):
    arguments = ["", "a b", 'say "x"', "ends\\", "a b\\", '\\"', "*", "Zoë ошибка 🐍"]
    script = lab.script("""
        def job(): work(1)
        job()
        ready(arguments=sys.argv[1:], line=input())
        sys.exit(7)
    """)
    out, _ = lab.run("-r", 100, "-o", "out.folded", "--", lab.python, script, *arguments, exits=7, stdin="typed\n")
    assert json.loads(out) | {"pid": 0} == {"pid": 0, "arguments": arguments, "line": "typed"}
    assert lab.recorded().holding("job")


def test_a_profile_on_stdout_is_alone_there(lab):
    stacks = lab.record("-r", 100, "--", lab.python, lab.script("print('chatter'); work(1)"))
    assert stacks.holding("work")
    assert "chatter" in stacks.summary


@on(*USUAL)
def test_children(lab):
    stacks = lab.record("-r", 100, "--subprocesses", "--", lab.python, lab.script(FAMILY))
    assert stacks.holding("in_child")
    assert stacks.holding("in_parent")


@on(*USUAL)
def test_the_launcher_of_a_venv_stands_for_its_python(lab):
    launcher = make_venv(lab)
    assert lab.record("-r", 100, "--", launcher, lab.script("def job(): work(1)\njob()")).holding("job")

    target = lab.start(
        """
        import subprocess
        code = "from support import *; spawn('waiter', block); report_and_block()"
        launcher = subprocess.Popen([sys.argv[1], "-c", code], stdout=subprocess.PIPE)
        ready(**json.loads(launcher.stdout.readline()), launcher=launcher.pid)
        block()
        """,
        launcher,
    )
    process = lab.dump(target.truth["launcher"])
    assert process["pid"] == target.id != target.truth["launcher"]
    assert_same_stacks(process, target.truth)
    assert lab.record("--pid", target.truth["launcher"], "-d", "0.5", "-r", 20).holding("block")


def test_paths_in_any_script(lab):
    folder = lab.folder / "папка 日本 🐍"
    folder.mkdir()
    script = folder / "größe.py"
    script.write_text("from support import work\ndef job():\n    work(1)  # in größe\njob()\n", encoding="utf-8")
    saved, page = folder / "профиль 🐍.folded", folder / "報告.html"
    saved.write_text("what was there before")
    lab.run("-r", 100, "-o", saved, "--", lab.python, script)
    assert any("папка 日本 🐍\\größe.py:3" in ";".join(stack) for stack in Stacks.parse(saved.read_text("utf-8")))

    lab.run("report", saved, "--source", folder, "-o", page)
    assert "job" in lab.run("report", page, "-f", "collapsed", "-o", "-")[0]
    assert sorted(os.listdir(folder)) == sorted([script.name, saved.name, page.name])


def test_bytes_pass_through_pipes_as_they_are(lab):
    (lab.folder / "in.folded").write_text("".join(f"main;f{number} {number}\n" for number in range(1, 3000)))
    packer = lab.spawn(SAMPLER, "report", "in.folded", "-f", "pprof", "-o", "-")
    reader = lab.spawn(SAMPLER, "report", "-", "-o", "out.folded", stdin=packer.stdout)
    assert reader.wait(120) == 0, reader.stderr.read()
    assert lab.recorded() == Stacks.parse((lab.folder / "in.folded").read_text())


def test_source_lines_come_from_files_and_never_from_devices(lab):
    (lab.folder / "größe.py").write_text("block()  # by a relative path\n", encoding="utf-8")
    target = lab.start(r"""
        import _winapi
        name = rf"\\.\pipe\pystack-{os.getpid()}"
        pipe = _winapi.CreateNamedPipe(name, _winapi.PIPE_ACCESS_DUPLEX, 0, 1, 0, 0, 0, 0)
        for file in (name, "größe.py"):
            spawn(file, exec, compile("block()", file, "exec"), {"block": block})
        spawn("reporter", lambda: (time.sleep(0.2), ready()))
        input()
        open(name, "rb")  # It fails if the pipe has had its one client.
    """)
    assert "by a relative path" in lab.run("dump", "--pid", target.id)[0]
    assert target.communicate("\n", timeout=60) == ("", "")


@pytest.mark.parametrize("name", ['"$1"', "$1", "$PYSTACK_FILE"])
def test_each_period_is_handed_to_a_line_of_cmd(lab, name):
    target = lab.start("ready(); block()")
    (lab.folder / "sent on").mkdir()
    line = f'copy {name} "sent on"'
    rotation = ["--rotate", "500ms", "--on-rotate", line, "--keep", 0]
    lab.run("--pid", target.id, "-r", 50, "-d", 1, *rotation, "-o", "a &b.folded")
    assert not list(lab.folder.glob("*.folded"))
    assert sum(Stacks.parse(path.read_text()).holding("block") for path in (lab.folder / "sent on").iterdir()) > 0


def test_refusals_name_the_cause(lab):
    assert "there is no process 999996" in lab.run("dump", "--pid", 999996, exits=3)[1]
    assert "cannot run no-such-program" in lab.run("--", "no-such-program", exits=127)[1]
    assert "Create its folder" in lab.run("-o", "missing\\a.folded", "--", lab.python, "-V", exits=125)[1]

    target = lab.start("""
        import subprocess
        shell = subprocess.Popen("cmd", stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        shell.stdout.readline()
        ready(shell=shell.pid)
        block()
    """)
    assert re.search(r"\(cmd\) is not Python", lab.run("dump", "--pid", target.truth["shell"], exits=5)[1])
    assert "there is no process" in lab.run("dump", "--pid", target.id + 1, exits=3)[1]
