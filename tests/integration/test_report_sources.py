"""Which source text gets into the HTML report, and which must not."""

import base64
import gzip
import os
import re

import pytest
from harness import needs_root

# Blocks under one frame at line 1 of each file that it is given, whatever is there.
CLAIMING = """
import sys, time
def call(paths):
    if not paths:
        print(flush=True)
        time.sleep(1e6)
    eval(compile("call(paths[1:])", paths[0], "eval"))
call(sys.argv[1:])
"""


def profile_in(page):
    return gzip.decompress(base64.b64decode(re.search(r'<script id="profile"[^>]*>([^<]*)<', page.read_text())[1]))


def embedded(lab, name="out.html"):
    """The words in capitals, such as SEEN_A, that the report's data holds."""
    return {word.decode() for word in re.findall(rb"SEEN_[A-Z]", profile_in(lab.folder / name))}


def has_line(page, number, text):
    return bytes([0x10, number, 0x1A, len(text)]) + text.encode() in profile_in(page)


def write(lab, files):
    for name, text in files.items():
        (lab.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (lab.folder / name).write_text(text)


def record_claims(lab, *paths, under=(), flags=()):
    target = lab.spawn(*under, lab.python, "-c", CLAIMING, *paths)
    assert target.stdout.readline()
    lab.run("-p", target.pid, "-d", "0.3", "-o", "out.html", *flags)


def test_only_source_is_read_and_only_near_sampled_lines(lab):
    write(
        lab,
        {
            "app.py": "SEEN_A\n" + "\n" * 5 + "SEEN_X\n",
            "script": "#!/usr/bin/python3\nSEEN_B\n",
            "real.py": "SEEN_C\n",
            "secret.txt": "SEEN_Y\n",
            "shadow": "SEEN_Z\n",
            "huge.py": "SEEN_W\n" + "#" * (4 << 20),
        },
    )
    os.mkfifo(lab.folder / "fifo.py")
    links = {"alias.py": "real.py", "disguised.py": "secret.txt", "bare.py": "shadow", "endless.py": "/dev/zero"}
    for name, target in links.items():
        (lab.folder / name).symlink_to(target)
    record_claims(lab, "app.py", lab.folder / "script", "secret.txt", "shadow", "huge.py", "fifo.py", "gone.py", *links)
    assert embedded(lab) == {"SEEN_A", "SEEN_B", "SEEN_C"}


def test_it_can_be_left_out(lab):
    write(lab, {"app.py": "SEEN_A\n"})
    record_claims(lab, "app.py", flags=["--no-source"])
    assert embedded(lab) == set()


def test_a_program_that_has_ended_keeps_its_source(lab):
    lab.run("-o", "out.html", "--", lab.python, lab.script("work(1)  # SEEN_A"))
    assert embedded(lab) == {"SEEN_A"}


@needs_root
def test_a_containers_own_file_is_read(lab):
    write(lab, {"inside/app.py": "SEEN_X\n"})
    script = 'mount -t tmpfs none inside && echo SEEN_A > inside/app.py && exec "$@"'
    record_claims(lab, lab.folder / "inside/app.py", under=["unshare", "--mount", "sh", "-c", script, "sh"])
    assert embedded(lab) == {"SEEN_A"}


def test_report_keeps_what_it_was_given_and_pprof_holds_none(lab):
    write(lab, {"app.py": "SEEN_A\n"})
    record_claims(lab, "app.py")
    write(lab, {"app.py": "SEEN_X\n"})
    lab.run("report", "out.html", "-o", "again.html", "-o", "out.pb.gz")
    assert embedded(lab, "again.html") == {"SEEN_A"}
    assert b"SEEN_" not in gzip.decompress((lab.folder / "out.pb.gz").read_bytes())
    lab.run("report", "out.html", "--no-source", "-o", "bare.html")
    assert embedded(lab, "bare.html") == set()


@pytest.mark.parametrize(("flags", "expected"), [([], set()), (["--source", "checkout"], {"SEEN_A", "SEEN_B"})])
def test_report_reads_only_under_the_folder_that_it_is_given(lab, flags, expected):
    write(
        lab,
        {
            "checkout/shop/app.py": "SEEN_A\n",
            "checkout/flask/app.py": "SEEN_B\n",
            "checkout/queue.py": "SEEN_Y\n",
            "outside.py": "SEEN_X\n",
        },
    )
    (lab.folder / "checkout/link.py").symlink_to("../outside.py")
    files = ["/srv/shop/app.py", "/venv/site-packages/flask/app.py", "../outside.py", "link.py"]
    files += [lab.folder / "outside.py", "/usr/lib/python3.12/queue.py", "/venv/site-packages/kombu/queue.py"]
    write(lab, {"in.folded": "".join(f"f ({file}:1) 1\n" for file in files)})
    lab.run("report", "in.folded", *flags, "-o", "out.html")
    assert embedded(lab) == expected


def test_a_missing_folder_is_refused(lab):
    write(lab, {"in.folded": "f (app.py:1) 1\n"})
    assert "cannot look for source in nowhere" in lab.run("report", "in.folded", "--source", "nowhere", exits=2)[1]
