"""Profiles that earlier releases saved open whole.

The release that introduced format version 1 recorded saved/version-1/shop.pb.gz and shop.html, with missed ticks, and
converted them to shop.folded (with --threads) and shop.txt. Never write those files again.
"""

import base64
import gzip
import re
from pathlib import Path

import pytest
import viewers
from harness import Stacks

SAVED = Path(__file__).parents[1] / "saved/version-1"

# In the trace that the same release wrote: the start and the end in milliseconds.
CALLS = {"checkout": (190, 380), "Thread.join": (380, 495), "größe": (190, 285), "mailer": (190, 485)}


@pytest.mark.parametrize("is_saved_again", [False, True])
@pytest.mark.parametrize("ending", ["pb.gz", "html"])
def test_a_profile_of_version_1_gives_what_it_gave_then(lab, ending, is_saved_again):
    path = SAVED / f"shop.{ending}"
    if is_saved_again:
        lab.run("report", path, "-o", path.name)
        path = lab.folder / path.name
    by_thread = lab.run("report", path, "--threads", "-o", "-")[0]
    assert Stacks.parse(by_thread) == Stacks.parse((SAVED / "shop.folded").read_text())

    lab.run("report", path, "-o", "out.txt", "-o", "out.trace.json", "-o", "out.html")
    assert (lab.folder / "out.txt").read_text() == (SAVED / "shop.txt").read_text()
    calls = viewers.trace_calls(lab.folder / "out.trace.json")
    times = [(name, (start / 1000, end / 1000)) for _, _, name, start, end, _ in calls if name in CALLS]
    assert sorted(times) == sorted(CALLS.items())

    data = re.search(r'<script id="profile"[^>]*>([^<]*)<', (lab.folder / "out.html").read_text())[1]
    assert (b'json.dumps({"order": 1})' in gzip.decompress(base64.b64decode(data))) == (ending == "html")
