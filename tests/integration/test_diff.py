"""`diff`, and the job of docs/guides/regressions.md."""

import json
import marshal
import re
import textwrap

import pytest
from harness import on
from test_requests import NEW

HOSTILE = '<script>alert("a")</script>|`[x](y)`\x1b[2J'


def write_runs(lab, side, shares, samples=10000, name="parse", line=7):
    for number, share in enumerate(shares):
        root = f"main (/ci/{side}/app.py:{line});handle (/ci/{side}/app.py:{line + 9})"
        count = round(samples * share / 100)
        (lab.folder / f"{side}-{number}").write_text(
            f"{root};{name} (/ci/{side}/lib/text.py:{line}) {count}\n"
            f"main (/ci/{side}/app.py:{line + 1});render (/ci/{side}/lib/text.py:{line + 50}) {samples - count}\n"
        )
    return [f"--{side}", *(f"{side}-{number}" for number in range(len(shares)))]


def test_a_regression_fails_the_gate_and_is_named_in_every_format(lab):
    runs = write_runs(lab, "before", [29, 30, 30, 31]) + write_runs(lab, "after", [36, 37, 37, 38], line=20)
    out, _ = lab.run("diff", *runs, "--fail-over", 3, "-o", "a.md", "-o", "a.json", "-o", "a.html", exits=1)
    assert out.startswith("regressed: parse (/ci/after/lib/text.py) went from 30.0% to 37.0% (+7.0 ± 1.4), past the")
    assert re.search(r"Faster\n.*\n +70\.0% +63\.0% +-7\.0 ± 1\.4 +-7\.0 +70  render ", out)
    markdown = (lab.folder / "a.md").read_text()
    assert "| 30.0% | 37.0% | +7.0 ± 1.4 | +0.0 | 29 | `handle (/ci/after/app.py)`, past the limit |\n" in markdown
    result = json.loads((lab.folder / "a.json").read_text())
    assert (result["verdict"], result["cause"]["function"]) == ("regressed", "parse")
    assert [row["function"] for row in result["functions"]] == ["parse", "handle", "main", "render"]
    assert "regressed" in (lab.folder / "a.html").read_text()
    assert lab.run("diff", *runs)[0] == out
    assert lab.run("diff", *runs, "--fail-over", 7)[0].startswith("unchanged: ")
    assert lab.run("diff", *runs, "--fail-over", 3, "--ignore", "render")[0].startswith("unchanged: ")


def test_runs_that_scatter_are_inconclusive_and_pass(lab):
    runs = write_runs(lab, "before", [22, 30, 30, 38]) + write_runs(lab, "after", [29, 37, 37, 45])
    assert lab.run("diff", *runs, "--fail-over", 3, "-f", "markdown")[0].startswith("**inconclusive**: `parse ")
    assert "four runs a side" in lab.run("diff", "before-1", "after-1", "--fail-over", 3, exits=1)[0]


def test_strict_fails_what_is_inconclusive(lab):
    scattered = write_runs(lab, "before", [22, 30, 30, 38]) + write_runs(lab, "after", [29, 37, 37, 45])
    assert lab.run("diff", *scattered, "--strict", exits=1)[0].startswith("inconclusive: ")
    assert lab.run("diff", *scattered, "--strict", "--fail-over", 30)[0].startswith("unchanged: ")


def test_a_relative_limit(lab):
    runs = write_runs(lab, "before", [2, 2]) + write_runs(lab, "after", [4, 4])
    lab.run("diff", *runs, "--fail-over", 3)
    lab.run("diff", *runs, "--fail-over", "150%")
    out, _ = lab.run("diff", *runs, "--fail-over", "50%", "-o", "a.json", exits=1)
    assert "from 2.0% to 4.0% (+2.0 ± 0.3), past the limit of 50% of its earlier figure." in out
    result = json.loads((lab.folder / "a.json").read_text())
    assert (result["limit"], result["relative"]) == (50, True)


@pytest.mark.parametrize("saved_as", ["html", "pb.gz"])
def test_the_line_is_named_where_its_function_has_moved_and_gained_a_line(lab, saved_as):
    source = (
        "from time import sleep\n{}def save():\n{}    load()\n    sleep({})\ndef load(): sleep(0.3)\nsave(); sleep(0.9)"
    )
    for side, parts in {"before": ("", "", 0.1), "after": ("\n" * 10, "    pass\n", 1.0)}.items():
        (lab.folder / side).mkdir()
        (lab.folder / side / "job.py").write_text(source.format(*parts))
        lab.run("-o", f"{side}.{saved_as}", "--", lab.python, f"{side}/job.py")
    files = f"before.{saved_as}", f"after.{saved_as}"
    out, _ = lab.run("diff", *files, "--by", "time", "--focus", "save", "--source", ".", "-o", "a.json")
    assert ("It probably grew" in out) == (saved_as == "pb.gz")
    assert re.match(r"regressed: save .* grew most at \S*after/job\.py:15 \(\+\d\.\d+\): sleep\(1\.0\)\n", out)
    lines = json.loads((lab.folder / "a.json").read_text())["cause"]["lines"]
    assert {line["line"]: line["change"] for line in lines if abs(line["change"]) > 0.2} == {
        15: pytest.approx(0.9, abs=0.3)
    }
    assert "sleep" not in lab.run("diff", *files, "--no-source")[0]


def test_no_line_is_named_after_lines_were_merged(lab):
    runs = write_runs(lab, "before", [30]) + write_runs(lab, "after", [60])
    for side in "before", "after":
        lab.run("report", f"{side}-0", "-F", "-o", f"{side}.pb.gz")
    assert json.loads(lab.run("diff", *runs, "-f", "json")[0])["cause"]["lines"] == [{"line": 7, "change": 30}]
    assert json.loads(lab.run("diff", "before.pb.gz", "after.pb.gz", "-f", "json")[0])["cause"]["lines"] == []


@pytest.mark.alone
@on(NEW)
def test_under_xdist_the_test_and_the_function_that_doubled_are_named(lab):
    source = """
        import os, time
        def tokenize(): time.sleep(float(os.environ["LENGTH"]))
        def test_parse():
            tokenize()
            time.sleep(0.5)
        def test_render(): time.sleep(1.5)
    """
    (lab.folder / "test_shop.py").write_text(textwrap.dedent(source))
    for side, length in {"before": 0.5, "after": 1}.items():
        command = [lab.python, "-m", "pytest", "-q", "-n", 2, "-p", "no:cacheprovider"]
        lab.run("-s", "-o", f"{side}.pb.gz", "--", "env", f"LENGTH={length}", *command)
    flags = ["--group", "test", "--where", "test=?*", "--fail-over", 3, "-o", "a.json"]
    out, _ = lab.run("diff", "before.pb.gz", "after.pb.gz", *flags, exits=1)
    assert out.startswith("regressed: tokenize (")
    assert re.search(r"regressed  test=test_shop.py::test_parse: within it, tokenize .*, most on line 3\n", out)
    groups = json.loads((lab.folder / "a.json").read_text())["groups"]
    assert [group["group"] for group in groups] == ["test=test_shop.py::test_parse", "test=test_shop.py::test_render"]
    assert groups[0]["cause"]["function"] == "tokenize" and groups[1]["verdict"] != "regressed"
    functions = json.loads(lab.run("diff", "before.pb.gz", "after.pb.gz", "-f", "json")[0])["functions"]
    shares = {row["function"]: row for row in functions}
    assert shares["tokenize"]["regressed"]
    assert all(row["after"] < 5 for name, row in shares.items() if name.endswith("_thread_receiver"))


def test_names_stay_text(lab):
    runs = write_runs(lab, "before", [30], name=HOSTILE) + write_runs(lab, "after", [60], name=HOSTILE)
    out, _ = lab.run("diff", *runs, "-o", "a.md", "-o", "a.json", "-o", "a.html")
    markdown = (lab.folder / "a.md").read_text()
    assert "\x1b" not in out + markdown
    assert "script" in markdown
    assert not re.search("script|\\(y\\)", re.sub("`[^`|\n]*`", "", markdown))
    assert json.loads((lab.folder / "a.json").read_text())["cause"]["function"] == HOSTILE
    assert "<script>alert" not in (lab.folder / "a.html").read_text()


def test_time_sees_what_shares_do_not_and_modes_do_not_mix(lab):
    target = lab.start("report_when_settled()")
    for name, flags in {"short": ["-d", 0.2], "long": ["-d", 0.6, "-r", 500], "cpu": ["-d", 0.01, "--gil"]}.items():
        lab.run("--pid", target.pid, "-o", f"{name}.pb.gz", *flags)
    result = json.loads(lab.run("diff", "short.pb.gz", "long.pb.gz", "--by", "time", "-f", "json")[0])
    assert result["verdict"] == "regressed"
    assert (result["cause"]["before"], result["cause"]["after"]) == pytest.approx((0.2, 0.6), abs=0.001)
    lab.run("diff", "short.pb.gz", "long.pb.gz", "--fail-over", 3)
    assert "same --mode" in lab.run("diff", "cpu.pb.gz", "short.pb.gz", exits=2)[1]


def test_threads_that_dilute_the_shares_are_pointed_out(lab):
    target = lab.start("for _ in range(3): spawn('idle', block)\nreport_when_settled()")
    for name, flags in {"a": [], "b": [], "tasks": ["--tasks"]}.items():
        lab.run("--pid", target.pid, "-d", 0.1, "-o", f"{name}.pb.gz", *flags)
    out, _ = lab.run("diff", "a.pb.gz", "b.pb.gz")
    assert "The total is that of 4 threads" in out
    assert "s a run in all its threads" in out
    assert "The total" not in lab.run("diff", "a.pb.gz", "b.pb.gz", "--thread", target.pid)[0]
    for command in "diff", "report":
        assert "one is of tasks" in lab.run(command, "tasks.pb.gz", "a.pb.gz", exits=2)[1]


def test_among_several_outputs_an_extension_keeps_its_format(lab):
    runs = write_runs(lab, "before", [30]) + write_runs(lab, "after", [60])
    assert lab.run("diff", *runs, "-f", "markdown", "-o", "-", "-o", "a.json")[0].startswith("**regressed")
    assert json.loads((lab.folder / "a.json").read_text())["verdict"] == "regressed"
    assert json.loads(lab.run("report", "after-0", "-f", "speedscope", "-o", "-", "-o", "a.svg")[0])["profiles"]
    assert "<svg" in (lab.folder / "a.svg").read_text()
    lab.run("report", "after-0", "-f", "collapsed", "-o", "a.txt")
    assert (lab.folder / "a.txt").read_text().endswith("000\n")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["before-0"], "two files"),
        (["--before", "before-0"], "two files"),
        (["before-0", "missing"], "missing"),
        (["before-0", "empty"], "empty"),
        (["before-0", "after-0", "--focus", "nothing"], "filters leave no sample"),
        (["before-0", "after-0", "--by", "time"], "how long a sample is"),
        (["before-0", "after-0", "--fail-over", "3s"], "number of points"),
        (["before-0", "after-0", "-o", "a.svg"], "markdown (.md)"),
        (["before-0", "after-0", "-f", "text", "-o", "after-0"], "one of the runs"),
        (["--before", "before-0", "./before-0", "--after", "after-0"], "twice"),
    ],
)
def test_refusals(lab, arguments, words):
    write_runs(lab, "before", [30])
    write_runs(lab, "after", [30])
    (lab.folder / "empty").touch()
    assert words in lab.run("diff", *arguments, exits=2)[1]


def test_files_without_lines_have_no_guessed_lines(lab):
    main, parse = ("a.py", 1, "main"), ("a.py", 5, "parse")
    stats = {main: (1, 1, 1.0, 3.0, {}), parse: (1, 1, 2.0, 2.0, {main: (1, 1, 2.0, 2.0)})}
    (lab.folder / "before").write_bytes(marshal.dumps(stats))
    (lab.folder / "after").write_text("main (a.py:2);parse (a.py:7) 300\nmain (a.py:3) 100\n")
    assert "lines_guessed" not in lab.run("diff", "before", "after", "-f", "json")[0]
