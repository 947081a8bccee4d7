"""Resident memory in every recording, and `--mode memory`. The truth is what each program keeps, by its own count."""

import json
import re
from collections import Counter

import pytest
from harness import ALL, SAMPLER, name_of, needs_root, on, status_of
from interpreters import FREE_THREADED
from native_lab import library, without_perf_events
from tags import shares
from test_requests import NEW
from viewers import devtools_threads, firefox_totals, go_pprof, output_of

MIB = 1 << 20
PANDAS = "3.13+pandas=2"
POWERLESS = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]

LEAK_BESIDE_CHURN = """
    kept = []
    def remember(): kept.append(b"x" * (1 << 20))
    def render(): return len(b"y" * (36 << 20))
    def run():
        for _ in range(40): remember(), render()
"""


def record_run(lab, target, *flags, under=()):
    """Records while the target does its work: it reads a line before that, and writes one after it."""
    sampler = lab.spawn(
        *under, SAMPLER, "--mode", "memory", "-p", target.pid, "--ready-fd", 1, "-o", "out.folded", *flags
    )
    assert sampler.stdout.readline()
    print(file=target.stdin, flush=True)
    truth = json.loads(target.stdout.readline())
    sampler.terminate()
    summary = sampler.communicate(timeout=60)[1]
    stacks = lab.recorded()
    stacks.summary, stacks.truth = summary, truth
    return stacks


def start(lab, source, **options):
    """The source defines `run`, which may return facts to report."""
    return lab.start(source + "\n    ready(), sys.stdin.readline(), ready(**run() or {}), block()", **options)


def mib(stacks, function):
    return stacks.holding(function) / 1024


def by_line(stacks):
    """KiB by the text of the innermost line that is in the test's own script."""
    lines = Counter()
    for stack, count in stacks.items():
        found = [match for frame in stack if (match := re.search(r"\((.*/app\.py):(\d+)\)$", frame))]
        with open(found[-1][1] if found else __file__) as file:
            lines[file.readlines()[int(found[-1][2]) - 1].strip() if found else ""] += count
    return lines


@on(*ALL)
def test_a_leak_stands_out_from_a_function_that_touches_far_more(lab):
    # The allocator of a free-threaded build keeps a freed block, and the leak would reuse that.
    source = LEAK_BESIDE_CHURN.replace(", render()", "") if lab.version in FREE_THREADED else LEAK_BESIDE_CHURN
    stacks = record_run(lab, start(lab, source))
    assert mib(stacks, "remember") == pytest.approx(40, rel=0.15) and mib(stacks, "render") < 4, stacks


@on("3.9", "3.11", "3.12", "3.14")
def test_a_brief_call_gets_its_own_memory_and_not_the_long_call_beside_it(lab):
    """Nearly every tick falls in `compute`, before and after each fault."""
    source = """
    kept = []
    def note(): kept.append(b"x" * 20_000)
    def compute(): work(0.001)
    def run():
        for _ in range(1500): compute(), note()
    """
    stacks = record_run(lab, start(lab, source))
    assert mib(stacks, "note") == pytest.approx(1500 * 20_000 / MIB, rel=0.15), stacks
    assert mib(stacks, "compute") < 1


@on("3.9", "3.12", "3.14")
@pytest.mark.parametrize("parameters", ["a=1, b=2", "a=1, b=2, c=3, d=4"], ids=["frames of one size", "of two"])
def test_a_shared_helper_is_never_put_under_the_caller_that_frees_its_result(lab, parameters):
    source = f"""
    kept = []
    def make(size): return b"x" * size
    def keeps(): kept.append(make(200_000))
    def drops({parameters}): make(36 << 20)
    def run():
        for turn in range(400):
            keeps(), work(0.001)
            if turn % 20 == 0: drops()
    """
    stacks = record_run(lab, start(lab, source))
    assert mib(stacks, "make") == pytest.approx(400 * 200_000 / MIB, rel=0.15) and mib(stacks, "drops") < 4, stacks
    if lab.version == "3.9" or "c=" in parameters:
        assert mib(stacks, "keeps") > 60, stacks


def test_old_memory_that_is_written_or_moved_or_only_read_is_not_new(lab):
    source = """
    import mmap
    old, zeros = bytearray(b"x") * (64 << 20), mmap.mmap(-1, 64 << 20, mmap.MAP_PRIVATE)
    fence = bytes(1 << 20)
    def run():
        if os.fork() == 0: os._exit(0)
        os.wait()
        old[::4096] = bytes(len(old) // 4096)
        old.extend(b"y" * 4096)
        zeros.find(b"x")
    """
    assert record_run(lab, start(lab, source)).total() / 1024 < 6


def test_a_forked_worker_s_copies_on_write(lab):
    source = """
    table = bytearray(b"x") * (48 << 20)
    def scribble():
        for place in range(0, 32 << 20, 4096): table[place] = 0
    def run(): scribble()
    if os.fork(): block()
    """
    target = start(lab, source)
    stacks = record_run(lab, target, "-s", "--group", "pid")
    assert mib(stacks, "scribble") == pytest.approx(32, rel=0.1)
    assert set(shares(stacks, "pid", "scribble")) == {str(stacks.truth["pid"])} != {str(target.pid)}


def test_threads_that_start_later(lab):
    source = """
    kept = []
    def fill(): kept.append(b"x" * (8 << 20))
    def run():
        for _ in range(5): spawn("filler", fill).join()
    """
    assert mib(record_run(lab, start(lab, source)), "fill") == pytest.approx(40, rel=0.1)


@on("3.9", "3.14")
def test_a_started_program_is_charged_what_it_had_before_its_end(lab):
    stacks = lab.record("--mode", "memory", "--", lab.python, lab.script(LEAK_BESIDE_CHURN + "    run(), work(0.3)"))
    assert mib(stacks, "remember") == pytest.approx(40, rel=0.15)
    assert re.search(r"^[\d.]+ MiB became resident in [\d.]+ s, and stayed$", stacks.summary, re.M)


READS_A_FILE = """
    kept = []
    with open("data", "wb") as file: file.write(bytes(8 << 20))
    def load():
        with open("data", "rb") as file: kept.append(file.read())
    def run():
        for _ in range(8): load(), work(0.01)
"""


@needs_root
@pytest.mark.parametrize("under", [[], POWERLESS], ids=["with privileges", "without"])
def test_memory_that_the_kernel_fills(lab, under):
    stacks = record_run(lab, start(lab, READS_A_FILE, command=[*under, lab.python]), under=under)
    assert stacks.total() / 1024 == pytest.approx(64, rel=0.1)
    # Without privileges there is one fault for each call, before the function has run long enough to be seen.
    assert mib(stacks, "load") > (0.9 if not under else 0.6) * 64, stacks


def test_without_page_faults_it_is_rougher_and_says_so(lab):
    launcher = without_perf_events(lab, "(SECCOMP_RET_ERRNO | EPERM)")
    source = """
    kept = []
    def remember(): kept.append(b"x" * (33 << 20))
    def render(): return len(b"y" * (64 << 20))
    def run():
        for _ in range(4): remember(), work(0.02), render(), work(0.02)
    """
    stacks = record_run(lab, start(lab, source), under=[launcher])
    assert stacks.total() / 1024 == pytest.approx(132, rel=0.05)
    assert mib(stacks, "remember") > 0.6 * 132 and mib(stacks, "render") < 0.2 * 132
    assert re.search("rougher: a seccomp filter .* `--cap-add PERFMON`", stacks.summary)


SHOP = """
    import flask, http.client, logging, tracemalloc, werkzeug.serving
    logging.getLogger("werkzeug").disabled = True
    app, SEEN = flask.Flask("shop"), []
    @app.route("/orders/<int:number>")
    def order(number):
        SEEN.append([f"{number}:{index}" * 20 for index in range(200)])
        return "ok"
    @app.route("/report")
    def report():
        return str(len(b"y" * (33 << 20)))
    server = werkzeug.serving.make_server("127.0.0.1", 0, app)
    spawn("server", server.serve_forever)
    def get(path):
        connection = http.client.HTTPConnection("127.0.0.1", server.port)
        connection.request("GET", path), connection.getresponse().read(), connection.close()
    def load(count):
        for number in range(count): get(f"/orders/{number}"), number % 50 or get("/report")
    load(50)
    def run():
        if os.environ.get("TRACED"): tracemalloc.start()
        clients = [spawn("client", load, 400) for _ in range(3)]
        for client in clients: client.join()
        if not tracemalloc.is_tracing(): return {}
        return {"traced": tracemalloc.take_snapshot().statistics("lineno")[0].size}
"""


@on(NEW)
def test_a_leak_in_a_flask_service_by_line_route_and_holder(lab):
    traced = start(lab, SHOP, TRACED="1")  # tracemalloc's own tables would double the memory of that line.
    print(file=traced.stdin, flush=True)
    target = start(lab, SHOP)
    stacks = record_run(lab, target, "--group", "route")
    truth = json.loads(traced.stdout.readline())["traced"]
    ((line, kib),) = by_line(stacks).most_common(1)
    assert line.startswith("SEEN.append(") and kib * 1024 == pytest.approx(truth, rel=0.15)
    assert shares(stacks, "route", "order")["GET /orders/<int:number>"] > 90
    assert re.search(r"MiB  GET /orders/<int:number>$", stacks.summary, re.M)
    holder = lab.dump(target.pid, "--heap")["heap"]["holders"][0]
    assert holder["path"] == "__main__.SEEN" and holder["bytes"] == pytest.approx(truth * 1250 / 1200, rel=0.05)


@on(PANDAS)
def test_a_leak_in_a_pandas_job_by_line_and_holder(lab):
    source = """
    import numpy, pandas
    class Job:
        def __init__(self): self.history = []
        def step(self):
            frame = pandas.DataFrame({"key": numpy.arange(5_000_000) % 7, "value": numpy.ones(5_000_000)})
            self.totals = frame.groupby("key").sum()
            self.history.append(frame.head(300_000).copy())
    JOB = Job()
    JOB.step()
    def run():
        for _ in range(12): JOB.step()
        return {"each": int(JOB.history[0].memory_usage().sum())}
    """
    # With a fixed threshold, malloc gives each freed array back. Otherwise the copies would reuse them.
    target = start(lab, source, MALLOC_MMAP_THRESHOLD_="131072")
    stacks = record_run(lab, target)
    ((line, kib),) = by_line(stacks).most_common(1)
    assert line.startswith("self.history.append(") and kib * 1024 == pytest.approx(12 * stacks.truth["each"], rel=0.25)
    holder = lab.dump(target.pid, "--heap")["heap"]["holders"][0]
    assert holder["path"] == "__main__.JOB.history"
    assert holder["bytes"] == pytest.approx(13 * stacks.truth["each"], rel=0.02)


LEAKY_LIBRARY = """
    #include <stdlib.h>
    #include <string.h>
    void* volatile last;
    __attribute__((noinline)) void keep_buffer(size_t size) { last = memset(malloc(size), 1, size); }
    void parse(size_t size) { keep_buffer(size); }
    void compress(size_t size) { last = memset(malloc(size), 1, size); free(last); }
"""


@pytest.mark.parametrize("flags", [[], ["--native"]], ids=["python", "native"])
def test_a_leak_in_a_c_library_by_line(lab, flags):
    source = f"""
    import ctypes
    codec = ctypes.CDLL({str(library(lab, LEAKY_LIBRARY, "-fno-builtin"))!r})
    def run():
        for _ in range(50):
            codec.parse(1 << 20)
            codec.compress(33 << 20)
    """
    target = start(lab, source)
    stacks = record_run(lab, target, *flags)
    lines = by_line(stacks)
    assert (
        lines["codec.parse(1 << 20)"] / 1024 == pytest.approx(50, rel=0.1) and lines["codec.compress(33 << 20)"] < 2048
    )
    if flags:
        assert mib(stacks, "keep_buffer") == pytest.approx(50, rel=0.1)
        assert all("parse" in map(name_of, stack) for stack in stacks if "keep_buffer" in map(name_of, stack))
    assert lab.dump(target.pid, "--heap")["heap"]["unexplained_bytes"] > 50 * MIB


def test_every_format_has_bytes_and_diff_compares_them(lab):
    source = """
    kept = []
    def remember(): kept.append(b"x" * (int(os.environ["EACH"]) << 20))
    def run():
        for _ in range(10): remember(), work(0.005)
    """
    names = ["a.pb.gz", "a.html", "a.speedscope.json", "a.svg", "a.txt", "a.callgrind", "a.firefox.json"]
    stacks = record_run(lab, start(lab, source, EACH="2"), *(word for name in names for word in ("-o", name)))
    kept = stacks.holding("remember") * 1024
    assert kept == pytest.approx(20 * MIB, rel=0.1)
    for name in names[:3]:
        assert lab.report(name).holding("remember") * 1024 == pytest.approx(kept, abs=4096), name
        assert "became resident" in lab.run("report", name, "-f", "text", "-o", "-")[0]
    assert lab.report("a.pb.gz", "a.html").holding("remember") * 1024 == pytest.approx(2 * kept, abs=4096)
    size = rf"{kept / MIB:.0f}\.\d"
    assert re.search(rf"Type: inuse_space.*?{size}\d?MB.* remember", go_pprof(lab.folder / "a.pb.gz", "-top"), re.S)
    assert re.search(rf"remember.*{size} MiB \(", (lab.folder / "a.svg").read_text(), re.S)
    assert {each["unit"] for each in json.loads((lab.folder / names[2]).read_text())["profiles"]} == {"bytes"}
    assert "Bytes" in output_of("callgrind_annotate", lab.folder / "a.callgrind")
    (main,) = (row for row in firefox_totals(lab.folder / "a.firefox.json").values() if "remember" in row)
    assert main["remember"] == pytest.approx(kept, abs=4096)

    # The function has the whole of both profiles, so its share would show nothing.
    record_run(lab, start(lab, source, EACH="5"), "-o", "b.pb.gz")
    verdict = json.loads(lab.run("diff", "a.pb.gz", "b.pb.gz", "-f", "json", "--fail-over", 5, exits=1)[0])
    assert (verdict["by"], verdict["cause"]["function"]) == ("memory", "remember")
    assert verdict["cause"]["after"] - verdict["cause"]["before"] == pytest.approx(30, rel=0.15)
    text = lab.run("diff", "a.pb.gz", "b.pb.gz")[0]
    assert "Keeps more" in text and "±" not in text and "One run a side does not show the noise" in text
    assert "--by" in lab.run("diff", "a.pb.gz", "b.pb.gz", "--by", "time", exits=2)[1]
    for flags, remedy in (["--since", "1s"], "--rotate"), (["--blame"], "without --mode memory"):
        assert remedy in lab.run("report", "a.pb.gz", *flags, "-o", "-", "-f", "text", exits=2)[1]
    lab.run("-o", "time.pb.gz", "--", lab.python, lab.script("work(0.05)"))
    assert "one is of time and the other of memory" in lab.run("diff", "a.pb.gz", "time.pb.gz", exits=2)[1]


def test_each_period_starts_from_the_memory_at_its_beginning(lab):
    target = lab.start("""
        kept = []
        def remember(): kept.append(b"x" * (1 << 20))
        ready()
        while True: remember(), time.sleep(0.02)
    """)
    before = int(status_of(target.pid)["RssAnon"].split()[0])
    lab.run("--mode", "memory", "--pid", target.pid, "--rotate", 0.5, "-d", 1.5, "--native", "-o", "part.pb.gz")
    growth = int(status_of(target.pid)["RssAnon"].split()[0]) - before
    parts = sorted(lab.folder.glob("part*.pb.gz"))
    assert len(parts) == 3 and 0.5 * growth < lab.report(*parts).total() < 1.02 * growth


@pytest.mark.parametrize("flags", [["--tasks"], ["--slower-than", "1s"], ["--group", "state"], ["--tag", "opcode"]])
def test_flags_that_are_about_time_are_refused(lab, flags):
    assert "memory" in lab.run("--mode", "memory", "--pid", 1, *flags, exits=2)[1]


def test_every_recording_keeps_resident_memory_and_says_when_it_grew(lab):
    target = lab.start("ready(), sys.stdin.readline()\nrows = b'x' * (100 << 20)\nwork(0.3), ready(), block()")
    assert "Resident" not in lab.run("--pid", target.pid, "-d", 0.1, "-o", "flat.pb.gz")[1]
    outputs = ["-o", "a.pb.gz", "-o", "a.trace.json", "-o", "a.firefox.json"]
    sampler = lab.spawn_sampler("--pid", target.pid, "--ready-fd", 1, *outputs)
    sampler.stdout.readline()
    before = int(status_of(target.pid)["VmRSS"].split()[0]) << 10
    print(file=target.stdin, flush=True)
    target.stdout.readline()
    sampler.terminate()
    summary = sampler.communicate()[1]
    after = int(status_of(target.pid)["VmRSS"].split()[0]) << 10
    sentence = re.search(
        rf"Resident memory grew from (\d+) to (\d+) MiB in process {target.pid}\. .*--mode memory", summary
    )
    assert [int(sentence[1]), int(sentence[2])] == pytest.approx([before / MIB, after / MIB], abs=2)
    assert sentence[0] in lab.run("report", "a.pb.gz", "-f", "text", "-o", "-")[0]

    events = json.loads((lab.folder / "a.trace.json").read_text())["traceEvents"]
    sizes = [event["args"]["bytes"] for event in events if event["ph"] == "C" and event["pid"] == target.pid]
    assert [sizes[0], sizes[-1]] == pytest.approx([before, after], abs=MIB)
    (counter,) = json.loads((lab.folder / "a.firefox.json").read_text())["counters"]
    assert sum(counter["sampleGroups"][0]["samples"]["count"]) == sizes[-1]
    assert devtools_threads(lab.folder / "a.trace.json") and firefox_totals(lab.folder / "a.firefox.json")
