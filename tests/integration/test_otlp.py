"""The `otlp` format in OpenTelemetry's own classes, and the fleet guide's upload to a local mock."""

import http.server
import json
import pstats
import threading
import time

import interpreters
import pytest
from harness import SAMPLER
from manual import code_block
from test_call_graphs import CONSUMERS
from viewers import ROOT, output_of

TRACE, SPAN = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"


def parsed(path):
    return json.loads(output_of(interpreters.python(*CONSUMERS.split("+")), ROOT / "tests/consumers/otlp.py", path))


def test_a_recording_has_its_stacks_times_tags_and_labels(lab):
    target = lab.start("spawn('worker', block); report_and_block()")
    before = time.time_ns()
    lab.run("--pid", target.pid, "-d", 0.3, "-o", "out.otlp.pb", "-o", "out.pstats", "--label", "service.name=shop")
    profile = parsed(lab.folder / "out.otlp.pb")
    assert profile["resource"] == {"service.name": "shop"}
    assert profile["type"] == ["wall", "nanoseconds"]
    assert before < profile["start"] < time.time_ns()
    assert profile["duration"] == 300_000_000
    assert profile["period"] >= 1_000_000
    assert int(profile["attributes"]["pystack_sample.ticks"]) > 0

    truth = target.truth["threads"]["worker"]
    (worker,) = (one for one in profile["samples"] if one["attributes"]["thread.name"] == "worker")
    assert worker["frames"] == [[*frame, "cpython"] for frame in truth["frames"]]
    expected = {"process.pid": target.pid, "thread.id": truth["tid"], "thread.name": "worker", "state": "sleep"}
    assert worker["attributes"] == expected
    assert worker["link"] == ["", ""]
    seconds = pstats.Stats(str(lab.folder / "out.pstats")).total_tt
    assert sum(one["value"] for one in profile["samples"]) == pytest.approx(seconds * 1e9)


def test_trace_ids_become_links(lab):
    ids = {
        "hex": (TRACE, SPAN),
        "numbers": (int(TRACE, 16), int(SPAN, 16)),
        "header": (f"00-{TRACE}-{SPAN}-01", None),
        "uuid": (f"{TRACE[:8]}-{TRACE[8:12]}-{TRACE[12:16]}-{TRACE[16:20]}-{TRACE[20:]}", None),
        "other": ("request-7", None),
    }
    target = lab.start(f"""
        import contextvars
        trace_id, span_id = contextvars.ContextVar("trace_id"), contextvars.ContextVar("span_id")
        def serve(trace, span):
            trace_id.set(trace)
            span and span_id.set(span)
            block()
        for name, pair in {ids}.items():
            spawn(name, serve, *pair)
        report_and_block()
    """)
    lab.run("--pid", target.pid, "-d", 0.2, "-o", "out.pb.gz", "--tag", "trace=@trace_id", "--tag", "span=@span_id")
    lab.run("report", "out.pb.gz", "-f", "otlp", "-o", "out")
    samples = parsed(lab.folder / "out")["samples"]
    seen = {one["attributes"]["thread.name"]: (*one["link"], one["attributes"].get("trace")) for one in samples}
    assert seen == {
        **dict.fromkeys(["hex", "numbers", "header"], (TRACE, SPAN, None)),
        "uuid": (TRACE, "0" * 16, None),
        "other": ("", "", "request-7"),
        "MainThread": ("", "", None),
    }


def test_odd_names_and_files_without_times(lab):
    (lab.folder / "in.folded").write_bytes(b"ma\xffin (a.py:1);<GC>;qsort (libc.so.6) 7\n")
    lab.run("report", "in.folded", "-o", "out.otlp.pb")
    profile = parsed(lab.folder / "out.otlp.pb")
    assert (profile["type"], profile["resource"]) == (["samples", "count"], {"service.name": "unknown_service"})
    frames = [["ma\\udcffin", "a.py", 1, "cpython"], ["<GC>", "", 0, None], ["qsort", "", 0, "native"]]
    assert [(one["frames"], one["value"]) for one in profile["samples"]] == [(frames, 7)]


def test_the_guide_s_command_posts_each_period(lab):
    bodies = []

    class Receiver(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            bodies.append((self.path, self.headers["Content-Type"], body))
            self.send_response(200)
            self.send_header("Content-Length", "0")
            self.end_headers()

    target = lab.start("report_when_settled()")
    command = code_block("guides/fleets.md", "bash").replace("4242", f"{target.pid} -d 0.5").replace("60s", "0.25s")
    with http.server.HTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        environment = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{server.server_port}"}
        shell = lab.spawn("sh", "-c", command.replace("pystack-sample", str(SAMPLER)), env=environment)
        assert shell.wait(60) == 0
        server.shutdown()
    assert {(path, kind) for path, kind, _ in bodies} == {("/v1development/profiles", "application/x-protobuf")}
    assert list(lab.folder.glob("*.otlp.pb")) == []
    (lab.folder / "body").write_bytes(bodies[0][2])
    assert parsed(lab.folder / "body")["resource"] == {"service.name": "shop"}
