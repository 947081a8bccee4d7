"""pstats and Callgrind files, in the programs that write and read them."""

import json
import marshal
import pstats
import re
import subprocess
import textwrap

import interpreters
import pytest
from harness import on
from viewers import output_of

CONSUMERS = "3.13+snakeviz+opentelemetry-proto"

# `parse` has two callers, and `walk` calls itself through `visit`.
STACKS = {
    "main (app.py:2);load (app.py:11);parse (lib.py:5)": 30,
    "main (app.py:3);parse (lib.py:6)": 10,
    "main (app.py:4);walk (app.py:21);visit (app.py:31);walk (app.py:21);visit (app.py:31);walk (app.py:22)": 40,
    "main (app.py:4);walk (app.py:22);<GC>": 15,
    "main (app.py:5)": 5,
}
OWN = {"main": 5, "load": 0, "parse": 40, "walk": 40, "visit": 0, "<GC>": 15}
TOTAL = {"main": 100, "load": 30, "parse": 40, "walk": 55, "visit": 40, "<GC>": 15}

JOB = """
    import argparse, dataclasses, decimal, email.message, functools, http.client, unittest
    def logged(function):
        @functools.wraps(function)
        def wrapper(): return function()
        return wrapper
    def nap(seconds): time.sleep(seconds)
    def fibonacci(n): return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)
    @logged
    def load(): nap(0.1)
    @logged
    def save(): nap(0.2); fibonacci(20)
    @logged
    def main(): load(); save()
    main()
"""


@pytest.fixture
def stacks(lab):
    (lab.folder / "in.folded").write_text("".join(f"{stack} {count}\n" for stack, count in STACKS.items()))
    return "in.folded"


def by_name(path):
    return {key[2]: row for key, row in pstats.Stats(str(path)).stats.items()}


def read_back(lab, path):
    """The own and total seconds of each function, through the pstats that we write."""
    _, err = lab.run("report", path, "-o", "back.pstats")
    return {key: row[2:4] for key, row in pstats.Stats(str(lab.folder / "back.pstats")).stats.items()}, err


def test_python_finds_each_figure_and_caller_in_our_pstats(lab, stacks):
    lab.run("report", stacks, "-o", "out.prof")
    rows = by_name(lab.folder / "out.prof")
    assert {name: row[:4] for name, row in rows.items()} == {
        name: (total, total, OWN[name], total) for name, total in TOTAL.items()
    }
    assert {key[2]: call for key, call in rows["parse"][4].items()} == {"load": (30,) * 4, "main": (10,) * 4}
    assert {key[2]: call[2:] for key, call in rows["walk"][4].items()} == {"main": (0, 55), "visit": (40, 40)}


@on(CONSUMERS)
def test_snakeviz_gets_the_seconds_of_a_recording(lab):
    target = lab.start("def wait(): report_when_settled()\nwait()")
    recorded = lab.record("--pid", target.pid, "-d", 0.5, "-o", "out.pstats")
    script = """if True:
        import json, pstats, snakeviz.stats as viz
        stats = pstats.Stats("out.pstats")
        print(json.dumps([viz.table_rows(stats), viz.json_stats(stats)]))"""
    rows, graph = json.loads(output_of(lab.python, "-c", script, cwd=lab.folder))
    wait = f"{lab.folder}/app.py:2(wait)"
    assert list(graph[f"{lab.folder}/app.py:1(<module>)"]["children"]) == [wait]
    assert graph[wait]["stats"][0] == recorded.total()
    assert 0 < graph[wait]["stats"][3] <= 0.5
    assert wait in [row[-1] for row in rows]


@on("3.8", "3.14")
def test_a_file_of_cprofile_keeps_its_times(lab):
    assert lab.spawn(lab.python, "-m", "cProfile", "-o", "job.prof", lab.script(JOB)).wait(60) == 0
    truth = marshal.loads((lab.folder / "job.prof").read_bytes())
    whole = sum(row[2] for row in truth.values())
    seen, _ = read_back(lab, "job.prof")
    for key, row in truth.items():
        if key[0].endswith(".py") and row[2] > 1e-4:
            assert seen[key][0] == pytest.approx(row[2], abs=whole * 1e-3), key
        if key[2] in ("load", "save", "nap", "fibonacci") and "app.py" in key[0]:
            assert seen[key][1] == pytest.approx(row[3], abs=whole * 0.02), key
    assert "the stacks are an estimate" in lab.run("report", "job.prof")[0]


@on("3.9", "3.12")
def test_imports_stay_under_the_import_system_and_names_have_no_address(lab):
    source = """
    import asyncio, collections, email.mime.multipart, http.server, unittest
    def compute(): return [collections.namedtuple("Point", "x")._make([1]), [abs(each) for each in range(20_000)]]
    compute()
    """
    # Its clock counts calls and returns, so that the profile is the same on a busy machine.
    script = lab.script(f"""
        import cProfile, itertools
        code = compile({textwrap.dedent(source)!r}, "job.py", "exec")
        cProfile.Profile(itertools.count().__next__, 1e-6).run(code).dump_stats("job.prof")
    """)
    assert lab.spawn(lab.python, script).wait(60) == 0
    truth = {key[2]: row for key, row in marshal.loads((lab.folder / "job.prof").read_bytes()).items()}
    stacks = lab.report("job.prof")
    imports = truth["_find_and_load"][3] / truth["<built-in method builtins.exec>"][3]
    assert stacks.holding("_find_and_load") / stacks.total() == pytest.approx(imports, abs=0.04)
    assert any(" at 0x" in name for name in truth) and " at 0x" not in str(stacks)
    assert "stacks are an estimate" in lab.run("diff", "job.prof", "job.prof", "-f", "markdown")[0]


def test_our_own_otlp_is_refused_by_name(lab):
    (lab.folder / "in.folded").write_text("a;b 3\n")
    lab.run("report", "in.folded", "-o", "out.otlp.pb")
    assert "OpenTelemetry's format, which we only write" in lab.run("report", "out.otlp.pb", exits=2)[1]


@on("3.12")
def test_the_module_profile(lab):
    script = lab.script("import profile\ndef add(): sum(range(10**6))\nprofile.run('add()', 'run.prof')")
    assert lab.spawn(lab.python, script).wait(60) == 0
    assert lab.report("run.prof").holding("add")
    assert lab.spawn(lab.python, "-m", "profile", "-o", "main.prof", lab.script("pass")).wait(60) == 0
    assert "Record with `python -m cProfile" in lab.run("report", "main.prof", exits=2)[1]


def test_a_file_of_python_s_own_sampler_is_read_by_line(lab):
    first, second, leaf = ("a.py", 3, "main"), ("a.py", 4, "main"), ("a.py", 9, "leaf")
    stats = {
        first: (0, 30, 0.0, 0.3, {}),
        second: (5, 15, 0.05, 0.15, {}),
        leaf: (40, 40, 0.4, 0.4, {first: 30, second: 10}),
    }
    (lab.folder / "made").write_bytes(marshal.dumps({**stats, ("__sampled__",): True}))
    assert lab.report("made") == {
        ("main (a.py:3)", "leaf (a.py:9)"): 30,
        ("main (a.py:4)", "leaf (a.py:9)"): 10,
        ("main (a.py:4)",): 5,
    }
    (lab.folder / "job.py").write_text("import time\ndef nap(): time.sleep(1)\nnap()\n")
    command = [interpreters.python("3.15"), "-m", "profiling.sampling", "run", "--pstats", "-o", "real", "job.py"]
    subprocess.run(command, cwd=lab.folder, check=True, capture_output=True)
    stack, _ = lab.report("real").most_common(1)[0]
    assert [re.sub(r"\(.*job", "(job", frame) for frame in stack[-2:]] == ["<module> (job.py:3)", "nap (job.py:2)"]


def test_totals_that_the_estimate_misses_are_named(lab):
    a, b, leaf = ("a.py", 1, "a"), ("a.py", 2, "b"), ("a.py", 3, "leaf")
    # The file says that `b` takes half of the time, and yet that all the time is spent in a call from it.
    stats = {
        a: (1, 1, 0.0, 1.0, {}),
        b: (1, 1, 0.0, 0.5, {a: (1, 1, 0, 0.5)}),
        leaf: (1, 1, 1.0, 1.0, {b: (1, 1, 1, 1)}),
    }
    (lab.folder / "odd").write_bytes(marshal.dumps(stats))
    assert "differ from the file's by up to 50.0 points: b (a.py:2)." in read_back(lab, "odd")[1]


def test_diff_compares_two_runs_of_cprofile(lab):
    main, parse = ("a.py", 1, "main"), ("a.py", 5, "parse")
    for name, seconds in {"b1": 1.0, "b2": 1.01, "a1": 3.0, "a2": 3.01}.items():
        stats = {main: (1, 1, 1.0, 1 + seconds, {}), parse: (1, 1, seconds, seconds, {main: (1, 1, seconds, seconds)})}
        (lab.folder / name).write_bytes(marshal.dumps(stats))
    out, _ = lab.run("diff", "--before", "b1", "b2", "--after", "a1", "a2", "--fail-over", 3, exits=1)
    assert out.startswith("regressed: parse (a.py) went from 50.1% to 75.0%")


def annotated(lab, path, *flags):
    done = subprocess.run(
        ["callgrind_annotate", "--threshold=100", *flags, path], cwd=lab.folder, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def costs(text):
    return {name: int(cost.replace(",", "")) for cost, name in re.findall(r"(?m)^ *([\d,]+) \(.*%\) +\S+:(\S+)$", text)}


def test_valgrind_finds_each_figure_and_line_in_our_callgrind(lab, stacks):
    lab.run("report", stacks, "-o", "out.callgrind")
    assert costs(annotated(lab, "out.callgrind", "--auto=no")) == {name: own for name, own in OWN.items() if own}
    assert costs(annotated(lab, "out.callgrind", "--auto=no", "--inclusive=yes")) == TOTAL
    (lab.folder / "lib.py").write_text("".join(f"line {number}\n" for number in range(1, 9)))
    (lab.folder / "app.py").write_text("".join(f"call {number}\n" for number in range(1, 40)))
    lab.run("report", stacks, "-o", "out.callgrind")
    text = annotated(lab, "out.callgrind")
    assert re.findall(r"(?m)^ *(\d+) \(.*%\) +line (\d)$", text) == [("30", "5"), ("10", "6")]
    assert re.search(r"call 2\n *30 \(.*%\) +=> app.py:load \(30x\)", text)


def test_callgrind_has_microseconds_and_tells_namesakes_apart(lab):
    target = lab.start("""
        inner = lambda: report_when_settled()
        outer = lambda: inner()
        outer()
    """)
    lab.run("--pid", target.pid, "-d", 0.3, "-o", "out.callgrind", "-o", "out.pstats")
    totals = costs(annotated(lab, "out.callgrind", "--auto=no", "--inclusive=yes"))
    seconds = by_name(lab.folder / "out.pstats")["block"][3]
    assert len(set(totals.values())) == 1
    assert totals["block"] == pytest.approx(seconds * 1e6, abs=1)
    text = (lab.folder / "out.callgrind").read_text()
    assert "<lambda>:3\n" in text and "<lambda>:4\n" in text
