"""A dump and the HTML report show only source that the target may read, and that is the code which it loaded."""

import base64
import gzip
import os
import re
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
from harness import PROGRAMS, named, needs_root, on, wait_until

MODULE = "import time\ndef wait():\n    time.sleep(1e6)  # SEEN_{}\n"
GRACE = 1.05  # Files that are written in the first second count as older than the process.
NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


def shown(lab, pid, *flags):
    """The marks, such as A of SEEN_A, that both outputs hold, and whether both say that a file has changed."""
    text = lab.run("dump", "--pid", pid, *flags)[0]
    said = lab.run("--pid", pid, *flags, "-d", 0.2, "-o", "out.html")[1]
    data = re.search(r'<script id="profile"[^>]*>([^<]*)<', (lab.folder / "out.html").read_text())[1]
    page = gzip.decompress(base64.b64decode(data)).decode(errors="replace")
    in_dump, in_report = (
        ("".join(sorted(set(re.findall(r"SEEN_(\w)", source)))), "changed since the process started" in words)
        for source, words in ((text, text), (page, said))
    )
    assert in_dump == in_report
    return in_dump


def release(lab, name, mark):
    (lab.folder / name).mkdir()
    (lab.folder / name / "shop.py").write_text(MODULE.format(mark))
    return lab.folder / name / "shop.py"


def serve(lab, folder):
    target = lab.start(f"""
        sys.path.insert(0, os.getcwd() + "/{folder}")
        import shop
        spawn("worker", shop.wait)
        report_when_settled()
    """)
    assert shown(lab, target.pid) == ("A", False)
    time.sleep(GRACE)
    return target


@pytest.mark.parametrize("way", ["edit", "edit that keeps the time", "rename", "hard link", "link", "folder"])
def test_a_deployment_is_not_passed_off_as_the_code_that_runs(lab, way):
    old, new = release(lab, "old", "A"), release(lab, "new", "X")
    (lab.folder / "current").symlink_to("old")
    target = serve(lab, "current")
    if way == "link":
        (lab.folder / "current").unlink()
        (lab.folder / "current").symlink_to("new")
    elif way == "folder":
        old.parent.rename(lab.folder / "given up")
        new.parent.rename(old.parent)
    elif way == "hard link":
        old.unlink()
        os.link(new, old)
    else:
        {"edit": shutil.copy, "edit that keeps the time": shutil.copy2, "rename": os.replace}[way](new, old)
    assert shown(lab, target.pid) == ("", True)


def test_a_new_hard_link_is_no_change(lab):
    """conda and uv make those to the files of running programs."""
    file = release(lab, "live", "A")
    target = serve(lab, "live")
    os.link(file, lab.folder / "twin.py")
    assert shown(lab, target.pid) == ("A", False)


@pytest.mark.parametrize(
    ("preload", "wanted"),
    [("import shop", ("", True)), ("import shop; del sys.modules['shop']", ("", True)), ("shop = None", ("B", False))],
)
def test_a_worker_that_is_forked_after_a_deployment(lab, preload, wanted):
    """It has the new code, unless its master had loaded the old."""
    (lab.folder / "shop.py").write_text(MODULE.format("A"))
    master = lab.start(f"""
        {preload}
        ready()
        sys.stdin.readline()
        if os.fork() == 0:
            spawn("worker", (shop or __import__("shop")).wait)
            report_when_settled()
        block()
    """)
    time.sleep(GRACE)
    (lab.folder / "shop.py").write_text(MODULE.format("B"))
    print(file=master.stdin, flush=True)
    worker = int(re.search(r'"pid": (\d+)', master.stdout.readline())[1])
    assert shown(lab, worker) == wanted
    assert shown(lab, master.pid, "-s") == wanted


def test_a_file_that_has_changed_since_the_core(lab):
    file = release(lab, "live", "A")
    target = serve(lab, "live")
    subprocess.run(["gcore", "-o", lab.folder / "core", str(target.pid)], check=True, capture_output=True)
    assert "SEEN_A" in lab.run("dump", "--core", f"core.{target.pid}")[0]
    time.sleep(GRACE)
    file.write_text(MODULE.format("X"))
    text = lab.run("dump", "--core", f"core.{target.pid}")[0]
    assert "SEEN_" not in text and "shop.py, which has changed" in text


@pytest.fixture
def public():
    """A folder that every user can reach."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


@needs_root
@on("debian")
def test_root_shows_no_file_that_is_closed_to_the_targets_user(lab, public):
    files = {
        "open.py": ("A", 0o644),
        "own.py": ("B", 0o600),
        "granted.py": ("C", 0o600),
        "closed.py": ("U", 0o640),
        "private/open.py": ("V", 0o644),
        "denied.py": ("W", 0o644),
        "notes.txt": ("X", 0o644),
    }
    (public / "private").mkdir(0o700)
    for name, (mark, mode) in files.items():
        (public / name).write_text(f"SEEN_{mark}\n")
        (public / name).chmod(mode)
    os.chown(public / "own.py", 65534, 65534)
    (public / "link.py").symlink_to("private/open.py")
    for name, rights in ("granted.py", "r"), ("denied.py", "-"):
        subprocess.run(["setfacl", "-m", f"u:65534:{rights}", public / name], check=True)
    shutil.copy(PROGRAMS / "support.py", public)
    program = f"""
from support import *
for name in {[str(public / name) for name in [*files, "link.py"]]}:
    spawn(name, exec, compile("block()", name, "exec"), globals())
report_when_settled()"""
    target = lab.spawn(*NOBODY, lab.python, "-c", program, env={"PYTHONPATH": str(public)})
    assert target.stdout.readline()
    wait_until(lambda: named(lab.dump(target.pid)["threads"], "MainThread")["waits_for"])
    assert shown(lab, target.pid) == ("ABC", False)
    subprocess.run(["gcore", "-o", lab.folder / "core", str(target.pid)], check=True, capture_output=True)
    assert sorted(re.findall(r"\n    SEEN_(\w)", lab.run("dump", "--core", f"core.{target.pid}")[0])) == list("ABC")
