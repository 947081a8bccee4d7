"""The package `pystack_sample`, and its magic in IPython and in a Jupyter kernel."""

import html
import json
import os
import pstats
import re
import shutil
import textwrap
from pathlib import Path

import pytest
from harness import BUILD, PROGRAMS, SAMPLER, name_of, on
from test_report_sources import has_line

PACKAGE = Path(__file__).parents[2] / "python"
JUPYTER = "3.13+ipykernel+nbclient+pip"


def environment(lab):
    (lab.folder / "temp").mkdir(exist_ok=True)
    return {
        "PYTHONPATH": f"{PROGRAMS}:{PACKAGE}",
        "PATH": f"{BUILD}:{lab.python.parent}:{os.environ['PATH']}",
        "TMPDIR": str(lab.folder / "temp"),
        "IPYTHONDIR": str(lab.folder / "ipython"),
    }


def run(lab, source, under=(), **env):
    script = lab.script("import pystack_sample\n" + textwrap.dedent(source))
    process = lab.spawn(*under, lab.python, "-Werror", script, env={**environment(lab), **env})
    out, err = process.communicate(timeout=60)
    assert (process.returncode, err) == (0, "")
    assert list((lab.folder / "temp").iterdir()) == []
    return out


@on("3.8", "3.12", "3.14t", "3.15")
def test_a_block_is_recorded_without_the_sampler_and_its_wrapper(lab):
    summary = run(
        lab,
        """
        def step(): time.sleep(0.3)
        time.sleep(0.05)
        with pystack_sample.profile("step.html", Path("step.folded")) as run:
            os.chdir("temp")
            step()
        time.sleep(0.05)
        assert run.html == Path("../step.html").read_text()
        print(run.summary)
        """,
    )
    stacks = lab.report("step.folded")
    assert stacks.most_common(1)[0][0] == (f"<module> ({lab.folder}/app.py:8)", f"step ({lab.folder}/app.py:4)")
    assert {re.search(r":(\d+)\)", stack[0])[1] for stack in stacks} <= {"6", "7", "8"}
    assert "_recording.py" not in str(stacks) + summary
    assert "in a sleep, in step (app.py:4)" in summary
    assert "left out" not in summary


@pytest.mark.alone
def test_it_sees_a_section_of_50_ms_from_its_start(lab):
    run(
        lab,
        """
        for number in range(5):
            with pystack_sample.profile(f"{number}.pstats"):
                work(0.05)
        """,
    )
    files = (pstats.Stats(str(path)).stats for path in lab.folder.glob("*.pstats"))
    seconds = sorted(row[3] for stats in files for key, row in stats.items() if key[2] == "work")
    assert seconds[2] >= 0.045


def test_an_empty_block_has_a_file_and_no_output_gives_the_page_in_memory(lab):
    out = run(
        lab,
        """
        with pystack_sample.profile("empty.html"): pass
        with pystack_sample.profile(mode="gil", rate=500, flags=["--label", "a=b"]) as run: work(0.3)
        Path("kept.html").write_text(run.html)
        print(run.summary)
        """,
    )
    lab.run("report", "empty.html")
    assert lab.report("kept.html").holding("work")
    assert re.search(r"of gil time, at .* of the 500 Hz", out)
    assert "Wrote" not in out


def test_failures_raise_with_the_program_s_message_and_status(lab):
    out = run(
        lab,
        """
        import shutil, warnings
        def attempt(action):
            try: action()
            except pystack_sample.Error as error: print(error.status, error)
        attempt(pystack_sample.profile("no/such/folder.html").__enter__)
        attempt(pystack_sample.profile(flags=["--frob"]).__enter__)
        attempt(lambda: pystack_sample.dump(4194303))
        os.environ["PATH"] = ""
        attempt(pystack_sample.dump)
        """,
    )
    assert re.fullmatch(r"2 error: .*no/such.*\n2 error: .*--frob.*\n3 error: .*4194303.*\nNone .*PATH.*\n", out)


def test_flags_that_would_lose_the_recording_are_refused_at_once(lab):
    out = run(
        lab,
        """
        import signal
        for flags in "--native", ["-f", "pprof"], ["--rotate=1s"]:
            try: pystack_sample.profile(flags=flags)
            except (TypeError, ValueError) as error: print(type(error).__name__)
        with pystack_sample.profile("named.html", flags=["-f", "pprof"]) as run: work(0.05)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        try: pystack_sample.dump(4194303)
        except pystack_sample.Error as error: print(run.html, error)
        """,
    )
    assert out.startswith("TypeError\nValueError\nValueError\nNone error: there is no process 4194303")
    assert lab.report("named.html").holding("work")


def test_an_exception_passes_and_the_profile_is_written(lab):
    out = run(
        lab,
        """
        import signal
        try:
            with pystack_sample.profile("out.folded"):
                time.sleep(0.2)
                os.killpg(0, signal.SIGINT)
                block()
        except KeyboardInterrupt:
            print("interrupted")
        """,
    )
    assert out == "interrupted\n"
    assert lab.recorded().total() > 0


def test_a_killed_sampler_is_an_error_unless_the_block_has_its_own(lab):
    out = run(
        lab,
        """
        import signal, warnings
        def kill_sampler(): os.kill(int(Path(f"/proc/self/task/{os.getpid()}/children").read_text()), signal.SIGKILL)
        for divisor in 1, 0:
            with warnings.catch_warnings(record=True) as warned:
                warnings.simplefilter("always")
                try:
                    with pystack_sample.profile():
                        kill_sampler()
                        1 / divisor
                except Exception as error:
                    print(type(error).__name__, len(warned))
        """,
    )
    assert out == "Error 0\nZeroDivisionError 1\n"


def test_forks_are_followed_and_leave_the_recording_to_their_parent(lab):
    run(
        lab,
        """
        def in_child(): time.sleep(0.3)
        def afterwards(): time.sleep(0.3)
        with pystack_sample.profile("out.folded", "out.html", subprocesses=True):
            if (child := os.fork()) == 0:
                in_child()
                sys.exit()
            assert os.waitpid(child, 0)[1] == 0
            afterwards()
        """,
    )
    assert lab.recorded().holding("in_child")
    assert lab.recorded().holding("afterwards")


def test_under_yama_the_sampler_is_named_before_it_starts_and_no_longer_than_it_runs(lab):
    """No kernel here has Yama, so this checks the calls."""
    (lab.folder / "plain.py").write_text(
        "import os, pystack_sample\nwith pystack_sample.profile():\n    pystack_sample.dump()\nprint(os.getpid())"
    )
    strace = ["strace", "-f", "-o", "calls", "-e", "trace=prctl,execve", lab.python, "plain.py"]
    pid = lab.spawn(*strace, env=environment(lab)).communicate(timeout=60)[0].strip()
    text = (lab.folder / "calls").read_text()
    recorder, _ = re.findall(r'(\d+) +execve\("\S*/pystack-sample"', text)
    steps = re.findall(r'PR_SET_PTRACER, (\d+)|"(record|dump)"', text)
    assert ["".join(step) for step in steps] == [pid, "record", recorder, pid, "dump", pid, recorder, "0"]


def test_a_dump_is_the_json_of_the_command(lab):
    target = lab.start("spawn('worker', block); report_and_block()")
    other, own = json.loads(
        run(lab, f"print(json.dumps([pystack_sample.dump({target.pid}), pystack_sample.dump(locals=True)]))")
    )
    assert other["schema"] == 1
    assert [thread["name"] for thread in other["processes"][0]["threads"]] == ["MainThread", "worker"]
    (dump,) = (frame for frame in own["processes"][0]["threads"][0]["frames"] if frame["function"] == "dump")
    assert dump["locals"]["locals"] == "True"


def test_the_program_beside_the_package_comes_before_that_on_path(lab):
    site = lab.folder / "env/lib/python3/site-packages"
    shutil.copytree(PACKAGE, site)
    (lab.folder / "env/bin").mkdir()
    (lab.folder / "env/bin/pystack-sample").symlink_to(SAMPLER)
    out = run(lab, "print(pystack_sample._program.find())", PYTHONPATH=f"{PROGRAMS}:{site}")
    assert out == f"{lab.folder}/env/bin/pystack-sample\n"


def page_in(lab, outputs):
    (shown,) = (one["data"]["text/html"] for one in outputs if "text/html" in one.get("data", {}))
    page = re.fullmatch(r'<iframe sandbox="allow-scripts"[^<>]* srcdoc="([^"<>]*)"></iframe>', shown)[1]
    (lab.folder / "page.html").write_text(html.unescape(page))
    return lab.folder / "page.html"


@on(JUPYTER)
def test_a_notebook_shows_the_report_with_the_source_of_its_cells(lab):
    cells = [
        "%load_ext pystack_sample\nimport time, pystack_sample\ndef nap():\n    time.sleep(0.3)  # Of an earlier cell.",
        "%%pystack --label 'a=b c' -o kept.pb.gz\n\nanswer = 41\ntime.sleep(0.2)  # Of this cell.\nnap() or answer + 1",
        "%%pystack\nnap()\n1 / 0",
        "%%pystack --frob\nanswer = 0",
        "with pystack_sample.profile() as run:\n    nap()\nrun",
        "answer",
        "%%pystack -o later.txt\nnap() or 7;",
    ]
    jupyter = lab.spawn(lab.python, PROGRAMS / "notebook.py", env=environment(lab))
    out, err = jupyter.communicate(json.dumps(cells), timeout=200)
    assert jupyter.returncode == 0, err
    _, usual, failing, misused, block, last, later = json.loads(out)

    earlier = 4, "    time.sleep(0.3)  # Of an earlier cell."
    assert has_line(page_in(lab, usual), *earlier)
    assert has_line(page_in(lab, usual), 4, "time.sleep(0.2)  # Of this cell.")
    # The kernel's own threads are idle, and its frames under the cell are gone.
    lab.run("report", "kept.pb.gz", "-o", "shown.pstats")
    stats = pstats.Stats(str(lab.folder / "shown.pstats"))
    assert sum(row[2] for key, row in stats.stats.items() if "/ipykernel_" in key[0]) > 0.75 * stats.total_tt
    stack, _ = lab.report("kept.pb.gz", "--focus", "nap").most_common(1)[0]
    assert list(map(name_of, stack)) == ["<module>", "nap"]
    assert usual[-1]["data"]["text/plain"] == "42"

    assert lab.report(page_in(lab, failing)).holding("nap")
    assert failing[-1]["ename"] == "ZeroDivisionError"
    assert "--frob" in json.dumps(misused)
    assert has_line(page_in(lab, block), *earlier)
    assert last[0]["data"]["text/plain"] == "41"
    # The first large report has started a thread of pyzmq's, which is idle too.
    (shown,) = later
    assert "garbage.py" not in shown["data"]["text/plain"] and "nap" in shown["data"]["text/plain"]


@on(JUPYTER)
def test_a_terminal_s_ipython_shows_the_summary(lab):
    (lab.folder / "cells.py").write_text(
        "shell = get_ipython()\nshell.run_cell('%load_ext pystack_sample')\n"
        "shell.run_cell('%%pystack -o kept.html\\nimport time\\ntime.sleep(0.3)  # Dozing.')\n"
    )
    out, err = lab.spawn(lab.python, "-m", "IPython", "cells.py", env=environment(lab)).communicate(timeout=100)
    assert re.search(r"in a sleep, in <module> \(<ipython-input-.*>:3\)", out), err
    assert has_line(lab.folder / "kept.html", 3, "time.sleep(0.3)  # Dozing.")
