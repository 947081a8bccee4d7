"""The set-up on a machine without a conda tool, against a server on the loopback address."""

import functools
import hashlib
import http.server
import platform
import threading

import conda_tool
import interpreters
import pytest

# It notes its arguments, and makes the environment's folder.
PROGRAM = b'#!/bin/sh\n/bin/mkdir "$4" && echo "$@" > "$4/arguments"\n'


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The file that stands for the release. PATH is empty, and so is the cache."""
    (tmp_path / "served").mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        pinned = {f"{platform.system()} {platform.machine()}": ("release", hashlib.sha256(PROGRAM).hexdigest())}
        monkeypatch.setattr(conda_tool, "FILES", pinned)
        monkeypatch.setattr(conda_tool, "DOWNLOADS", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr(interpreters, "CACHE", tmp_path / "cache")
        monkeypatch.setenv("PATH", str(tmp_path / "bin"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield tmp_path / "served/release"
        server.shutdown()


def test_it_is_fetched_once_and_installs(served):
    served.write_bytes(PROGRAM)
    first = interpreters.install("tool", "first=1")
    served.unlink()
    second = interpreters.install("tool", "second=2")
    assert (first.parents[1] / "arguments").read_text().endswith("-c conda-forge first=1\n")
    assert (second.parents[1] / "arguments").read_text().endswith("-c conda-forge second=2\n")


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "cannot fetch .* 404"), (PROGRAM[:-1], "the SHA-256 of"), (PROGRAM + b"\n", "the SHA-256 of")],
    ids=["missing", "cut", "changed"],
)
def test_a_failed_download_leaves_nothing(served, content, cause):
    if content:
        served.write_bytes(content)
    with pytest.raises(SystemExit, match=f"{cause}.* put micromamba, mamba or conda on PATH"):
        interpreters.install("tool", "first=1")
    assert [path.name for path in interpreters.CACHE.iterdir()] == ["lock"]
    served.write_bytes(PROGRAM)
    assert conda_tool.find(interpreters.CACHE).read_bytes() == PROGRAM


@pytest.mark.parametrize("name", ["micromamba", "mamba", "conda"])
def test_the_user_s_own_is_taken(served, tmp_path, name):
    own = tmp_path / "bin" / name
    own.parent.mkdir()
    own.touch(0o755)
    assert conda_tool.find(interpreters.CACHE) == own


def test_another_cpu_is_told_what_to_do(served, monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: "riscv64")
    with pytest.raises(SystemExit, match="no micromamba is pinned for Linux riscv64: put micromamba"):
        conda_tool.find(interpreters.CACHE)
