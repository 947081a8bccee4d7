"""`report` and `diff` on what other programs write."""

import bz2
import json
import lzma
import re
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import viewers
from capped import assert_limit_of_report, field, pprof
from harness import Stacks
from pytest import approx

SAVED = Path(__file__).parents[1] / "saved"
GO_PROGRAM = """
package main
import ("os"; "runtime/pprof"; "sync"; "syscall"; "time")
var sum int
func spin() {
	var usage syscall.Rusage
	for ; usage.Utime.Nano() < 3e8; syscall.Getrusage(0, &usage) { for i := 0; i < 1e6; i++ { sum += i } }
}
func park(started *sync.WaitGroup) { started.Done(); time.Sleep(time.Hour) }
func main() {
	var started sync.WaitGroup
	for i := 0; i < 7; i++ { started.Add(1); go park(&started) }
	started.Wait()
	cpu, _ := os.Create("cpu.pb.gz")
	pprof.StartCPUProfile(cpu)
	spin()
	pprof.StopCPUProfile()
	goroutines, _ := os.Create("goroutines.pb.gz")
	pprof.Lookup("goroutine").WriteTo(goroutines, 0)
}
"""


def stacks_in(lab, *arguments):
    return Stacks.parse(lab.run("report", *arguments, "-o", "-")[0])


def test_gos_profiles_keep_their_time_and_say_what_they_count(lab):
    (lab.folder / "main.go").write_text(GO_PROGRAM)
    subprocess.run(["go", "run", "main.go"], cwd=lab.folder, check=True)
    out, err = lab.run("report", "cpu.pb.gz")
    assert re.search(r"\d+ samples in [\d.]+ s of cpu time, at 100 Hz\n", out) and not err
    seconds = float(re.search(r"% +([\d.]+) +\d+  main\.main ", out)[1])
    assert seconds == approx(viewers.pprof_totals(lab.folder / "cpu.pb.gz", "-unit=ms")["main.main"] / 1000)
    assert re.search(r"goroutine \(count\): \d+\n(.*\n)+.* 7  main\.park ", lab.run("report", "goroutines.pb.gz")[0])
    assert "of the same kind" in lab.run("diff", "cpu.pb.gz", "goroutines.pb.gz", exits=2)[1]


def test_py_spys_speedscope_file_gives_its_samples_threads_and_rate(lab):
    path = SAVED / "py-spy.speedscope.json"
    assert "40 samples of sampled time, at 30 Hz" in lab.run("report", path)[0]
    waiter = stacks_in(lab, path, "--thread", "waiter")
    assert (waiter.total(), waiter.holding("wait")) == (20, 20)
    assert "0.667" in lab.run("report", path, "--thread", "waiter")[0]


def test_our_speedscope_file_reads_as_the_recording_does(lab):
    lab.run("report", SAVED / "version-1.pb.gz", "-o", "own.speedscope.json")
    assert stacks_in(lab, "own.speedscope.json", "-t") == stacks_in(lab, SAVED / "version-1.pb.gz", "-t")
    compared = json.loads(
        lab.run("diff", SAVED / "version-1.pb.gz", "own.speedscope.json", "--by", "time", "-f", "json")[0]
    )
    assert compared["functions"] and all(row["before"] == row["after"] for row in compared["functions"])


def test_austin_3_0_has_threads_and_no_functions_named_for_them(lab):
    stacks = stacks_in(lab, SAVED / "austin-3.0.collapsed")
    assert {stack[0].split()[0] for stack in stacks} == {"<module>", "_bootstrap"}
    assert stacks_in(lab, SAVED / "austin-3.0.collapsed", "--thread", "9512").total() == stacks.holding("wait") > 0


def test_libraries_are_hidden_in_short_paths_and_what_is_in_doubt_is_named(lab):
    (lab.folder / "spy").write_text(
        "<module> (app.py:1);dumps (json/__init__.py:2);encode (json/encoder.py:3) 5\n"
        "run (threading.py:1);view (shop/views.py:2);get (requests/api.py:3) 2\n"
    )
    out, err = lab.run("report", "spy", "--hide-libraries", "-o", "-")
    assert Stacks.parse(out) == {("<module> (app.py:1)",): 5, ("view (shop/views.py:2)",): 2}
    assert "count as yours: shop." in err


def test_the_gate_sees_bare_names_and_fractions(lab):
    for name, before, after in ("task", 1000, 9000), ("greenlet", 1000, 9000), ("P1", 1000, 9000), ("f", 0.1, 0.9):
        (lab.folder / "before").write_text(f"main;{name} {before}\nmain;rest {after}\n")
        (lab.folder / "after").write_text(f"main;{name} {after}\nmain;rest {after}\n")
        out = lab.run("diff", "before", "after", "--fail-over", 3, exits=1)[0]
        assert out.startswith(f"regressed: {name} went from 10.0% to 50.0%")
        assert ("Weights do not say" in out) == (name == "f")


def test_a_title_is_left_out_with_a_warning(lab):
    (lab.folder / "titled").write_bytes("Profile of run 2026\r\nstack count\r\nmain;f 12.0\r\n".encode("utf-16"))
    out, err = lab.run("report", "titled", "-o", "-")
    assert out == "main;f 12\n" and "titled: line 1: `Profile of run 2026` is taken for a title" in err


def test_files_of_other_kinds_are_named(lab):
    text = b"main;f 1\n" * 50
    (lab.folder / "stacks").write_bytes(text)
    (lab.folder / "job.py").write_text("print()")
    cprofile = [sys.executable, "-m", "cProfile"]
    (lab.folder / "2").write_bytes(subprocess.check_output([*cprofile, "job.py"], cwd=lab.folder))
    (lab.folder / "3").write_bytes(lzma.compress(text))
    (lab.folder / "4").write_bytes(bz2.compress(text))
    (lab.folder / "5").write_bytes(subprocess.check_output(["zstd", "-c"], input=text))
    with zipfile.ZipFile(lab.folder / "6", "w") as archive:
        archive.writestr("stacks", text)
    with tarfile.open(lab.folder / "7", "w:gz") as archive:
        archive.add(lab.folder / "stacks", "stacks")
    lab.run("report", "stacks", "-f", "firefox", "-o", "8")
    lab.run("report", "stacks", "-f", "chrometrace", "-o", "9")
    kinds = ["cProfile printed", "xz", "bzip2", "zstd", "zip", "tar", "Firefox", "Chrome's format"]
    for name, kind in enumerate(kinds, 2):
        assert re.search(f"cannot read {name}: it is .*{kind}", lab.run("report", name, exits=2)[1])


def test_the_limits_of_titles_value_types_and_nesting(lab):
    assert_limit_of_report(
        lab, lambda count: b"".join(b"%d.\tx\n" % n for n in range(count)) + b"f 1\n", 16, "line 1: "
    )
    assert_limit_of_report(lab, lambda size: b"x" * size + b"\nf 1\n", 500, "line 1: ")

    def with_types(count):
        return pprof(field(1, field(1, 2)) * (count - 1), sample=field(2, bytes(count - 1)))

    assert_limit_of_report(lab, with_types, 64, "more than 64 types of values")
    start = (
        b'{"shared": {"frames": []}, "profiles": [{"type": "sampled", "unit": "none", "samples": [[]], "weights": [1]}]'
    )
    assert_limit_of_report(
        lab, lambda depth: start + b', "x": ' + b"[" * (depth - 1) + b"]" * (depth - 1) + b"}", 256, "256 levels"
    )
