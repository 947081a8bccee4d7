"""Asks the real consumers of our formats what they see in a file."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

from harness import wait_until

ROOT = Path(__file__).parents[2]


def output_of(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=200, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def go_pprof(path, *flags):
    return output_of("go", "tool", "pprof", "-symbolize=none", *flags, path, env={**os.environ, "GOTOOLCHAIN": "local"})


def pprof_totals(path, *flags):
    """By function, with its callees."""
    rows = re.findall(
        r"^ *\S+ +\S+% +\S+% +([\d.]+)\w* +\S+%  (.*)$", go_pprof(path, "-top", "-nodefraction=0", *flags), re.M
    )
    return {name: float(total) for total, name in rows}


def speedscope_totals(*paths):
    """For each file, by profile and function: the seconds, and when it is first seen. No function may recurse."""
    chromium = shutil.which("chromium")
    assert chromium, "chromium is not on PATH"
    seen = []
    for file in json.loads(output_of("node", ROOT / "tests/consumers/speedscope.mjs", chromium, *paths)):
        seen.append({})
        for profile in file["profiles"]:
            scale = {"milliseconds": 1e-3, "microseconds": 1e-6, "nanoseconds": 1e-9}[profile["unit"]]
            totals, starts = Counter(), {}
            for event in profile["events"]:
                name = file["shared"]["frames"][event["frame"]]["name"].partition(" {")[0]  # A trace's args follow.
                totals[name] += event["at"] * (scale if event["type"] == "C" else -scale)
                starts.setdefault(name, event["at"] * scale)
            seen[-1][profile["name"]] = {name: (totals[name], starts[name]) for name in starts}
    return seen


def devtools_threads(path):
    return json.loads(output_of("node", ROOT / "tests/consumers/trace_engine.mjs", path))


def firefox_totals(path):
    """By thread and function, in milliseconds."""
    # The daemon's socket is in this folder, whose path must be short.
    with tempfile.TemporaryDirectory() as folder:
        environment = {**os.environ, "PROFILER_CLI_NO_SYMBOLICATE": "1", "PROFILER_CLI_SESSION_DIR": folder}

        def ask(*arguments):
            command = [ROOT / "node_modules/.bin/profiler-cli", *arguments, "--session", "test"]
            return subprocess.run(command, capture_output=True, text=True, timeout=200, env=environment)

        try:
            # It gives its daemon only half a second to start, and then leaves it running.
            loaded = ask("load", path)
            assert loaded.returncode == 0 or "did not become ready" in loaded.stderr, loaded.stderr
            wait_until(lambda: ask("thread", "list").returncode == 0, seconds=100)
            return {
                thread["name"]: {
                    function["name"]: function["totalSamples"]
                    for function in json.loads(
                        ask("thread", "functions", "--json", "--thread", thread["threadHandle"]).stdout
                    )["functions"]
                }
                for thread in json.loads(ask("thread", "list", "--json").stdout)["threads"]
            }
        finally:
            subprocess.run(
                [ROOT / "node_modules/.bin/profiler-cli", "stop", "--all"], capture_output=True, env=environment
            )


def trace_calls(path):
    """The calls of a trace, which must nest and run forwards: (pid, tid, name, start, end, samples)."""
    calls, open_calls, now = [], {}, {}
    for event in json.loads(Path(path).read_text())["traceEvents"]:
        if event["ph"] in "be":
            continue
        owner = event["pid"], event["tid"]
        assert event["ts"] >= now.get(owner, 0) and max(owner) < 2**31
        now[owner] = event["ts"]
        if event["ph"] == "B":
            open_calls.setdefault(owner, []).append(event)
        elif event["ph"] == "E":
            begin = open_calls[owner].pop()
            assert begin["name"] == event["name"]
            calls.append((*owner, event["name"], begin["ts"], event["ts"], event["args"]["samples"]))
    assert not any(open_calls.values())
    return calls
