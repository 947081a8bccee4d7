"""`--ready-fd`, and what else a program needs to start the sampler on itself."""

import os

import pytest
from harness import SAMPLER
from test_report_sources import has_line


@pytest.mark.parametrize("command", ["record -o out.folded", "top -o out.folded", "watch -o incidents"])
def test_a_line_and_then_the_end_come_once_there_is_a_sample(lab, command):
    target = lab.start("report_when_settled()")
    reader, writer = os.pipe()
    sampler = lab.spawn(
        SAMPLER, *command.split(), "--pid", target.pid, "-r", 2, "--ready-fd", writer, pass_fds=[writer]
    )
    os.close(writer)
    with open(reader) as pipe:
        assert pipe.read() == "ready\n"
    sampler.terminate()
    sampler.communicate(timeout=60)
    assert sampler.returncode == 0
    assert "watch" in command or lab.recorded().holding("block") >= 1


def test_without_a_sample_there_is_no_line_and_a_command_does_not_keep_the_pipe_open(lab):
    reader, writer = os.pipe()
    sampler = lab.spawn(
        SAMPLER, "-o", "out.folded", "--ready-fd", writer, "--", "sh", "-c", "sleep 600 &", pass_fds=[writer]
    )
    os.close(writer)
    with open(reader) as pipe:
        assert pipe.read() == ""
    sampler.wait(60)


def test_a_descriptor_that_is_not_open_is_refused_before_an_output_can_take_its_number(lab):
    assert "descriptor 3 is not open" in lab.run("--ready-fd", 3, "-o", "out.folded", "--pid", os.getpid(), exits=2)[1]


def test_source_text_may_come_from_a_folder(lab):
    (lab.folder / "texts").mkdir()
    (lab.folder / "texts/made.py").write_text("report_when_settled()  # From the folder.\n")
    target = lab.start("exec(compile('report_when_settled()', '/nowhere/made.py', 'exec'))")
    lab.run("--pid", target.pid, "-d", 0.1, "--source", "texts", "-o", "out.html")
    assert has_line(lab.folder / "out.html", 1, "report_when_settled()  # From the folder.")
    assert "missing" in lab.run("--pid", target.pid, "--source", "missing", "-o", "out.html", exits=2)[1]
