"""Secrets on command lines and in source reach no output, unless they are asked for."""

import base64
import gzip
import re
import subprocess

import pytest
from harness import wait_until

FORMATS = ["html", "pb.gz", "svg", "txt", "speedscope.json", "firefox.json", "trace.json"]
OUTPUTS = [word for ending in FORMATS for word in ("-o", f"out.{ending}")]
ARGUMENTS = ["--password", "plum-1", "--db", "postgres://shop:plum-2@db/orders", "--port", "8123"]
MASKED = "--password <masked> --db postgres://shop:<masked>@db/orders --port 8123"
PROGRAM = """
    def connect(**_): ready(); work(float(os.environ.get("SECONDS", 1e6)))
    API_TOKEN = "plum-3"
    connect(user="shop", password="plum-4")
"""


def content(path):
    data = path.read_bytes()
    if path.suffix == ".html":
        data += gzip.decompress(base64.b64decode(re.search(rb'application/octet-stream">([^<]*)', data)[1]))
    return (gzip.decompress(data) if path.suffix == ".gz" else data).decode(errors="replace")


def secrets_in(*texts):
    return sorted(set(re.findall(r"plum-(\d)", "".join(texts))))


def written(lab):
    return [content(lab.folder / f"out.{ending}") for ending in FORMATS]


def command(lab):
    """Short, so that all of it is shown."""
    (lab.folder / "python").symlink_to(lab.python)
    return ["./python", lab.script(PROGRAM).name, *ARGUMENTS]


@pytest.fixture
def target(lab):
    process = lab.spawn(*command(lab))
    assert process.stdout.readline()
    return process


def test_a_recording_and_the_live_view(lab, target):
    said = lab.run("--pid", target.pid, "-d", 0.2, *OUTPUTS)
    assert secrets_in(*said, *written(lab), *lab.run("top", "--pid", target.pid, "-d", 0.2)) == []
    page = content(lab.folder / "out.html")
    assert MASKED in page and 'connect(user="shop", password="<masked>")' in page


def test_a_command_that_we_start(lab):
    said = lab.run(*OUTPUTS, "--", *command(lab), env={"SECONDS": "0.5"})
    assert secrets_in(*said, *written(lab)) == []
    assert MASKED in content(lab.folder / "out.txt")


def test_a_dump_of_a_process_and_of_its_core(lab, target):
    subprocess.run(["gcore", "-o", lab.folder / "core", str(target.pid)], check=True, capture_output=True)
    for subject in ["--pid", target.pid], ["--core", f"core.{target.pid}"]:
        text = lab.run("dump", *subject)[0]
        assert secrets_in(text, lab.run("dump", "--json", *subject)[0]) == []
        assert MASKED in text and 'connect(user="shop", password="<masked>")' in text
        assert secrets_in(lab.run("dump", "--show-secrets", *subject)[0]) == ["1", "2", "4"]


def test_a_saved_profile_keeps_them_only_on_request(lab, target):
    lab.run("--pid", target.pid, "-d", 0.2, "--show-secrets", "-o", "saved.html")
    lab.run("report", "saved.html", "--show-secrets", *OUTPUTS)
    assert secrets_in(*written(lab)) == ["1", "2", "3", "4"]
    said = lab.run("report", "saved.html", *OUTPUTS) + lab.run("diff", "saved.html", "saved.html", "-o", "diff.html")
    assert secrets_in(*said, *written(lab), content(lab.folder / "diff.html")) == []
    assert MASKED in content(lab.folder / "out.txt")


def test_the_command_of_a_child_and_of_a_process_that_is_not_python(lab):
    target = lab.start("""
        import subprocess
        child = subprocess.Popen(["sh", "-c", "sleep 1000; :", "--token", "plum-" + "5", "--to", "db-7"])
        ready(child=child.pid)
        child.wait()
    """)
    shown = f"process {target.truth['child']} (sh -c sleep 1000; : --token <masked> --to db-7)"
    wait_until(lambda: f"waits for {shown}" in lab.verdict("--pid", target.pid))
    assert f"{shown} is not Python" in lab.run("dump", "--pid", target.truth["child"], exits=5)[1]
    assert secrets_in(lab.verdict("--pid", target.pid, "--show-secrets")) == ["5"]
