"""Each format as its consumers see it, and the command `report`."""

import gzip
import json
import re
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import pytest
import viewers
from harness import PROGRAMS, Stacks
from pytest import approx

SAVED = Path(__file__).parents[1] / "saved"
FORMATS = ["html", "svg", "folded", "pb.gz", "speedscope.json", "firefox.json", "trace.json", "txt"]
ALL_OUTPUTS = [word for ending in FORMATS for word in ("-o", f"out.{ending}")]
FUNCTIONS = ["large", "medium", "small", "nap", "child"]

# Of saved/version-1.pb.gz, a recording of shares.py.
COUNTS = {"large": 121, "medium": 60, "small": 19, "nap": 76, "child": 76}
INTERVAL = 0.00400381
HEAD = """\
Profile of /usr/bin/python3 shares.py
Started at 2026-12-25 19:51:21 UTC
Label env=test
354 samples of 2 processes in 0.85 s of wall time, at 250 Hz of the 250 Hz asked for
Samples that the filters left out: 8
"""


def stacks_in(lab, *arguments, **options):
    return Stacks.parse(lab.run("report", *arguments, "-o", "-", **options)[0])


def of_thread(threads, name):
    return [totals for thread, totals in threads.items() if name in thread]


def test_all_formats_of_one_recording_hold_the_same_samples(lab):
    lab.run("-s", *ALL_OUTPUTS, "--", lab.python, PROGRAMS / "shares.py")
    stacks = Stacks.parse((lab.folder / "out.folded").read_text())
    assert stacks.holding("large") > 0
    assert stacks_in(lab, "out.pb.gz") == stacks_in(lab, "out.html") == stacks_in(lab, "out.folded") == stacks

    by_pprof = viewers.pprof_totals(lab.folder / "out.pb.gz", "-sample_index=samples")
    text = (lab.folder / "out.txt").read_text()
    calls = viewers.trace_calls(lab.folder / "out.trace.json")
    speedscope = json.loads((lab.folder / "out.speedscope.json").read_text())
    firefox = json.loads((lab.folder / "out.firefox.json").read_text())
    milliseconds = viewers.pprof_totals(lab.folder / "out.pb.gz", "-unit=ms")
    in_all = sum(sum(thread["samples"]["weight"]) for thread in firefox["threads"])
    assert f"\n{stacks.total():,} samples" in text
    for name in filter(stacks.holding, FUNCTIONS):
        count = int(by_pprof[name])
        assert re.search(rf" {count:,}  {name} \(", text)
        assert sum(samples for _, _, called, _, _, samples in calls if called == name) == count
        assert stacks.holding(name) == approx(stacks.total() * milliseconds[name] / in_all, abs=3)
        assert approx(milliseconds[name], abs=0.01) == sum(
            weight
            for profile in speedscope["profiles"]
            for stack, weight in zip(profile["samples"], profile["weights"], strict=True)
            if any(speedscope["shared"]["frames"][frame]["name"] == name for frame in stack)
        )


@pytest.fixture
def saved(lab):
    """Converts the saved recording. Gives each function's seconds."""
    lab.run("report", SAVED / "version-1.pb.gz", *ALL_OUTPUTS)
    return {name: count * INTERVAL for name, count in COUNTS.items()}


def test_a_profile_of_the_first_version_opens_whole(lab, saved):
    assert lab.run("report", SAVED / "version-1.pb.gz", "-f", "text", "-o", "-")[0].startswith(HEAD)
    stacks = stacks_in(lab, SAVED / "version-1.pb.gz")
    assert {name: stacks.holding(name) for name in FUNCTIONS} == COUNTS
    calls = viewers.trace_calls(lab.folder / "out.trace.json")
    assert [name for _, _, name, *_ in calls if name in FUNCTIONS[:3]] == FUNCTIONS[:3] * 10
    whole = sum(saved[name] for name in FUNCTIONS[:3])
    assert [saved[name] / whole for name in FUNCTIONS[:3]] == approx([0.6, 0.3, 0.1], abs=0.02)


def test_go_tool_pprof_reads_times_threads_and_labels(lab, saved):
    path = lab.folder / "out.pb.gz"
    totals = viewers.pprof_totals(path, "-unit=ms")
    assert {name: totals[name] / 1e3 for name in FUNCTIONS} == approx(saved, abs=1e-4)
    napper = viewers.pprof_totals(path, "-tagfocus=thread=napper")
    assert "nap" in napper and "large" not in napper
    assert re.search(r"env:.*\n.*: test\n", viewers.go_pprof(path, "-tags"))
    viewers.go_pprof(path, "-proto", "-output", lab.folder / "again.pb.gz")
    assert stacks_in(lab, "again.pb.gz", "-t") == stacks_in(lab, path, "-t")


def test_speedscope_reads_its_own_format_and_the_trace(lab, saved):
    own, trace = viewers.speedscope_totals(lab.folder / "out.speedscope.json", lab.folder / "out.trace.json")
    for threads, tolerance in (own, 1e-6), (trace, 0.01):
        (main, child), (napper,) = of_thread(threads, "MainThread"), of_thread(threads, "napper")
        main, child = (main, child) if "large" in main else (child, main)
        seen = {**main, "nap": napper["nap"], "child": child["child"]}
        assert {name: seen[name][0] for name in FUNCTIONS} == approx(saved, abs=tolerance)
        assert "nap" not in main and "child" not in main
        if threads is own:
            assert [seen[name][1] - main["large"][1] for name in ("nap", "child")] == approx([0.4, 0.4], abs=0.03)


def test_the_firefox_profiler_reads_its_format(lab, saved):
    threads = viewers.firefox_totals(lab.folder / "out.firefox.json")
    assert len(threads) == 3 and "nap" in of_thread(threads, "napper")[0]
    totals = sum(map(Counter, threads.values()), Counter())
    assert {name: totals[name] / 1e3 for name in FUNCTIONS} == approx(saved)


def test_chromes_developer_tools_read_the_trace(lab, saved):
    threads = viewers.devtools_threads(lab.folder / "out.trace.json")
    assert len(threads) == 3 and len({thread["pid"] for thread in threads}) == 2
    calls = {
        name: [call for thread in threads for call in thread["calls"] if call["name"] == name] for name in FUNCTIONS
    }
    assert {name: sum(call["dur"] for call in calls[name]) / 1e6 for name in FUNCTIONS} == approx(saved, abs=0.01)
    for name in "nap", "child":
        assert (calls[name][0]["ts"] - calls["large"][0]["ts"]) / 1e6 == approx(0.4, abs=0.03)


def test_tasks_get_lanes_of_their_own_in_a_trace(lab):
    target = lab.start("""
        import asyncio
        async def first(): await asyncio.sleep(1e6)
        async def second(): await asyncio.sleep(1e6)
        async def main():
            tasks = [asyncio.create_task(job()) for job in (first, first, second)]
            await asyncio.sleep(0)
            ready()
            await asyncio.sleep(1e6)
        asyncio.run(main())
    """)
    stacks = lab.record("--tasks", "--pid", target.pid, "-d", "0.2", "-o", "out.trace.json")
    calls = viewers.trace_calls(lab.folder / "out.trace.json")
    for name in "first", "second":
        assert sum(call[5] for call in calls if call[2] == name) == stacks.holding(name) > 0
    assert len({call[1] for call in calls}) >= 3


HOSTILE = "</script><script>alert(1)</script>\"';\n\x1b[2J\u202e&"
SHOWN = "</script><script>alert(1)</script>\"';\\x0a\\x1b[2J\\u202e&"


def test_names_stay_text_in_every_output(lab):
    target = lab.start(f"""
        def waits(): block()
        odd = {HOSTILE!r}
        waits.__code__ = waits.__code__.replace(co_qualname="f" + odd, co_filename="p" + odd)
        spawn("t" + odd, waits)
        report_and_block()
    """)
    _, summary = lab.run("--pid", target.pid, "-d", "0.3", "-t", "--label", f"k=v{HOSTILE}", *ALL_OUTPUTS)
    texts = {ending: (lab.folder / f"out.{ending}").read_text() for ending in FORMATS if ending != "pb.gz"}
    texts["pprof"] = viewers.go_pprof(lab.folder / "out.pb.gz", "-raw")
    texts["report"] = lab.run("report", "out.html")[0]
    for name, text in {**texts, "summary": summary}.items():
        assert not re.search("[\x1b\u202e]", text), name
    assert "<script>alert" not in texts["html"]
    texts["svg"] = "".join(ElementTree.fromstring(texts["svg"]).itertext())
    for ending in "speedscope.json", "firefox.json", "trace.json":
        strings = []
        json.loads(texts[ending], object_hook=lambda values, strings=strings: strings.extend(values.values()))
        flat = [item for value in strings for item in (value if isinstance(value, list) else [value])]
        texts[ending] = "\n".join(item for item in flat if isinstance(item, str))
    (stack,) = (stack for stack in Stacks.parse(texts.pop("folded")) if "alert" in stack[0])
    texts["folded"] = "\n".join(stack).replace("\\x3b", ";")
    del texts["html"]
    for name, text in texts.items():
        assert all(first + SHOWN in text for first in "fpt"), name


@pytest.mark.parametrize(
    ("peer", "samples", "waiting", "thread"),
    [("py-spy", 38, 19, "waiter: 1"), ("austin", 20, 10, "2434"), ("tachyon", 56, 28, "2453")],
)
def test_the_peers_collapsed_files_are_read(lab, peer, samples, waiting, thread):
    stacks = stacks_in(lab, SAVED / f"{peer}.collapsed")
    assert (stacks.total(), stacks.holding("wait")) == (samples, waiting)
    chosen = stacks_in(lab, SAVED / f"{peer}.collapsed", "--thread", thread)
    assert chosen.total() == waiting
    assert all(any(re.fullmatch(r"wait \(.*app\.py:6\)", frame) for frame in stack) for stack in chosen)


def test_report_merges_filters_and_summarises(lab):
    (lab.folder / "a").write_text("main (a.py:1);f (a.py:5) 3\nmain (a.py:2);g (a.py:9) 1\n")
    (lab.folder / "b").write_bytes(gzip.compress(b"main (a.py:1);f (a.py:6) 4\n"))
    assert stacks_in(lab, "a", "b", "-", "--ignore", "g", "-F", stdin="h 2") == {
        ("main (a.py:0)", "f (a.py:0)"): 7,
        ("h",): 2,
    }
    out, err = lab.run("report", "a", "b")
    assert re.search(r"87\.5% +7 +87\.5% +7  f \(a\.py\)\n", out) and not err
    assert "the filters left no sample" in lab.run("report", "a", "--focus", "nothing")[1]
    assert "does not tell threads apart" in lab.run("report", "a", "--thread", "x", exits=2)[1]
    assert "only counts" in lab.run("report", "a", SAVED / "version-1.pb.gz")[1]


def test_files_of_other_rates_are_merged_by_their_time(lab):
    target = lab.start("ready(); block()")
    lab.run("--pid", target.pid, "-r", 500, "-d", 0.6, "-o", "fast.pb.gz")
    lab.run("--pid", target.pid, "-r", 20, "-d", 0.4, "-o", "slow.pb.gz")
    lab.run("report", "fast.pb.gz", "slow.pb.gz", "-o", "both.pb.gz")
    fast, slow, both = (
        viewers.pprof_totals(lab.folder / f"{name}.pb.gz", "-unit=ms")["<module>"] for name in ("fast", "slow", "both")
    )
    assert both == approx(fast + slow) and 0.5 < slow / 400 <= 1


def test_report_refuses_and_loses_nothing(lab):
    for name, text in ("good.folded", "a 1\n"), ("bad", "a 1\nb\n"), ("old.txt", "kept"):
        (lab.folder / name).write_text(text)
    (lab.folder / "cpu").write_text("# austin: 3\n# interval: 1000\n# mode: cpu\nP1;T0:1;a.py:f:1 1000\n")
    (lab.folder / "link.folded").symlink_to("good.folded")
    (lab.folder / "bomb").write_bytes(gzip.compress(b"a" * 2**20) * 2000)
    for arguments, message in [
        (["good.folded", "bad"], "cannot read bad: line 2: "),
        (["missing"], "cannot read missing: No such file"),
        (["."], "Is a directory"),
        (["bomb"], "line 1: there are more than"),
        ([SAVED / "version-1.pb.gz", "good.folded", "cpu"], "wall time and the other of cpu time"),
        (["good.folded", "-o", "link.folded"], "both an input and an output"),
        ([], "name the profiles"),
    ]:
        assert message in lab.run("report", *arguments, "-o", "old.txt", exits=2)[1]
    assert [(lab.folder / name).read_text() for name in ("good.folded", "old.txt")] == ["a 1\n", "kept"]
