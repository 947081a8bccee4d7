"""The `pyroscope` format and the commands of docs/guides/fleets.md, against a local mock with the server's limits."""

import gzip
import http.server
import os
import random
import re
import threading
import time
from collections import defaultdict
from urllib.parse import parse_qs, urlsplit

import pytest
from harness import BUILD, Stacks, name_of, wait_until
from manual import code_block, yaml_script

# The defaults of pkg/validation/limits.go in Pyroscope's source. The size is the burst of its rate limiter.
MOST_SAMPLES = 16_000
MOST_BYTES = 2 << 20
MOST_FRAMES = 1000
OLDEST, NEWEST = 3600, 600
MARKER = "<cut: over a limit>"


def varint(data, at):
    value = shift = 0
    while True:
        value |= (data[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 0x80:
            return value, at


def fields_of(data):
    """The values of a protobuf message by field number. pprof has only varints and bytes."""
    fields, at = defaultdict(list), 0
    while at < len(data):
        key, at = varint(data, at)
        value, at = varint(data, at)
        if key & 7 == 2:
            value, at = data[at : at + value], at + value
        fields[key >> 3].append(value)
    return fields


def broken_limit(body):
    data = gzip.decompress(body)
    profile = fields_of(data)
    if len(data) > MOST_BYTES:
        return "size"
    if len(profile[2]) > MOST_SAMPLES:
        return "samples"
    if any(not -NEWEST < time.time() - start / 1e9 < OLDEST for start in profile[9]):
        return "age"
    return None


def series_in(body):
    """The server makes a series of each set of string labels."""
    profile = fields_of(gzip.decompress(body))
    strings = [text.decode() for text in profile[6]]
    labels = ([fields_of(label) for label in fields_of(sample)[3]] for sample in profile[2])
    return {frozenset((strings[one[1][0]], strings[one[2][0]]) for one in some if one[2]) for some in labels}


class Ingest(http.server.BaseHTTPRequestHandler):
    """`POST /ingest`, as Pyroscope's reference of its server API describes it. It turns the first profile down."""

    def do_POST(self):
        url = urlsplit(self.path)
        query = {key: value for key, (value,) in parse_qs(url.query).items()}
        body = self.rfile.read(int(self.headers["Content-Length"]))
        is_valid = (
            url.path == "/ingest"
            and set(query) <= {"name", "from", "until", "format", "sampleRate", "spyName", "units", "aggregationType"}
            and re.fullmatch(r"[\w.-]+(\{(\w+=[^,{}]+,?)*\})?", query.get("name", ""))
            and query.get("from", "").isdigit()
            and query.get("until", "").isdigit()
            and not broken_limit(body)
        )
        self.send_response(400 if not is_valid else 200 if self.server.received else 422)
        self.server.received.append((query, body))
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def store():
    with http.server.HTTPServer(("127.0.0.1", 0), Ingest) as server:
        server.received = []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def command_of_unit():
    line = re.search(r"ExecStart=/bin/sh -c '(.*?)'", code_block("guides/fleets.md", "ini"), re.DOTALL)[1]
    return line.replace("$$", "$").replace("%H", os.uname().nodename)


def command_of_sidecar():
    return yaml_script(code_block("guides/fleets.md", "yaml"), "command:")


@pytest.mark.parametrize(("command", "label"), [(command_of_unit, "host"), (command_of_sidecar, "pod")])
def test_the_manual_s_commands_send_one_series(lab, store, command, label):
    target = lab.start("""
        ready()
        for number in range(10**9):
            thread = threading.Thread(target=work, args=[0.02], name=f"request-{number}")
            thread.start()
            thread.join()
    """)
    tools = lab.folder / "bin"
    tools.mkdir()
    finder = f"#!/bin/sh\necho {target.pid}"
    uploader = code_block("guides/fleets.md", "sh")
    for name, text in {"to-pyroscope": uploader, "systemctl": finder, "pgrep": finder}.items():
        (tools / name).write_text(text)
        (tools / name).chmod(0o755)
    environment = {
        "PATH": f"{tools}:{BUILD}:{os.environ['PATH']}",
        "PYROSCOPE_URL": f"http://127.0.0.1:{store.server_port}",
        "PYROSCOPE_APP": "shop",
        "STATE_DIRECTORY": str(lab.folder),
        "no_proxy": "127.0.0.1",
    }
    start = int(time.time())
    sampler = lab.spawn("sh", "-c", command().replace("--rotate 60s", "--rotate 200ms"), env=environment)
    wait_until(lambda: sum(b"work" in gzip.decompress(body) for _, body in list(store.received)) >= 3, 60)
    sampler.terminate()
    err = sampler.communicate(timeout=60)[1]
    assert sampler.returncode == 0, err
    assert err.count("is kept") == 1

    kept = sorted(lab.folder.glob("shop-*"))
    assert kept[0].read_bytes() == store.received[0][1]
    assert kept[-1].read_bytes() == store.received[-1][1]
    for query, _ in store.received:
        assert (query["name"], query["format"]) == (f"shop{{{label}={os.uname().nodename}}}", "pprof")
        assert start <= int(query["from"]) < int(query["until"]) <= time.time() + 1
    assert set().union(*(series_in(body) for _, body in store.received)) == {frozenset({(label, os.uname().nodename)})}
    assert Stacks.parse(lab.run("report", *kept, "-o", "-")[0]).holding("work")


def test_threads_are_merged_and_no_sample_changes(lab):
    target = lab.start("for number in range(5): spawn(f'worker-{number}', block)\nreport_when_settled()")
    stacks = lab.record("--pid", target.pid, "-d", "0.2", "-o", "all.pb.gz", "-o", "one.pyroscope.pb.gz")
    assert len(series_in((lab.folder / "all.pb.gz").read_bytes())) >= 6
    assert series_in((lab.folder / "one.pyroscope.pb.gz").read_bytes()) == {frozenset()}
    assert Stacks.parse(lab.run("report", "one.pyroscope.pb.gz", "-o", "-")[0]) == stacks


def convert(lab, stacks, over):
    """Gives the stacks as the server gets them. As plain pprof, they break the limit `over`."""
    (lab.folder / "in.folded").write_text("".join(f"{';'.join(stack)} {count}\n" for stack, count in stacks.items()))
    lab.run("report", "in.folded", "-o", "all.pb.gz", "-o", "out.pyroscope.pb.gz")
    assert broken_limit((lab.folder / "all.pb.gz").read_bytes()) == over
    assert broken_limit((lab.folder / "out.pyroscope.pb.gz").read_bytes()) is None
    sent = Stacks.parse(lab.run("report", "out.pyroscope.pb.gz", "-o", "-")[0])
    assert sent.total() == sum(stacks.values())
    return sent


def test_a_profile_at_the_limit_stays_whole(lab):
    stacks = {("main (a.py:1)", f"f (a.py:{line})"): 1 for line in range(1, MOST_SAMPLES + 1)}
    assert convert(lab, stacks, None) == stacks


def test_lines_are_merged_before_any_call_is_cut(lab):
    stacks = {("main (a.py:1)", f"f{line % 4} (a.py:{line})"): 2 for line in range(1, MOST_SAMPLES + 5)}
    sent = convert(lab, stacks, "samples")
    assert {name_of(stack[-1]): count for stack, count in sent.items()} == {f"f{n}": 8002 for n in range(4)}


@pytest.mark.parametrize(("count", "padding", "over"), [(20_000, 0, "samples"), (3000, 1000, "size")])
def test_the_rarest_calls_give_way_to_a_marker(lab, count, padding, over):
    chance = random.Random(1)
    stacks = {
        ("main", f"view{number % 7}", f"f{number}" + "x" * padding): chance.choice([1, 1, 1, 2, 50])
        for number in range(count)
    }
    sent = convert(lab, stacks, over)
    whole = {stack: samples for stack, samples in sent.items() if stack[-1] != MARKER}
    assert whole.items() <= stacks.items()
    assert len(whole) > count / 2
    assert all(stack in whole for stack, samples in stacks.items() if samples > 1)
    for view in range(7):
        cut = [samples for stack, samples in stacks.items() if stack[1] == f"view{view}" and stack not in whole]
        assert sent["main", f"view{view}", MARKER] == sum(cut) > 0


def test_a_stack_that_the_server_would_cut_in_silence_is_marked(lab):
    stack = tuple(f"f{depth}" for depth in range(MOST_FRAMES + 1))
    assert convert(lab, {stack: 3}, None) == {(*stack[: MOST_FRAMES - 1], MARKER): 3}
