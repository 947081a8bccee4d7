"""Saved dumps of several hosts are judged together."""

import gzip
import itertools
import json

import pytest
from hangs import hung, judge, settled
from test_hangs import FULL_PIPE, OWN_QUEUE, SHARED_LOCKS, THREADSAFE
from test_progress import TASKS

RANK = """
    def all_reduce(): time.sleep(1e6)
    def load_batch(): time.sleep(1e6)
    os.environ["{variable}"] = "{rank}"
    if {rank} == 0: spawn("progress bar", block)
    ready()
    load_batch() if {rank} == 2 else all_reduce()
"""


def without_extras(dump):
    return {key: dump[key] for key in ("schema", "verdict", "deadlocks", "processes", "related") if key in dump}


def dumps_of_ranks(lab, variable="RANK"):
    """As `dump --json` prints them, and as if each were process 77 of another host."""
    texts = []
    for rank in range(4):
        pid = settled(lab, RANK.format(variable=variable, rank=rank))["processes"][0]["pid"]
        text = lab.run("dump", "--json", "--for", "0.1", "--pid", pid)[0]
        host = json.dumps(json.loads(text)["processes"][0]["host"])
        texts.append(text.replace(f'"pid":{pid},"host":{host}', f'"pid":77,"host":"gpu-{rank}"'))
    return texts


def assert_names_the_odd_rank(dump):
    assert dump["status"] == "suspect" and len(dump["processes"]) == 4
    assert dump["first"].startswith("Rank 2 (process 77 on gpu-2): Unlike in 3 other ranks, MainThread waits")
    assert dump["first"].endswith("in load_batch. The others are at app.py:3 in all_reduce")


@pytest.mark.parametrize("variable", ["RANK", "SLURM_PROCID", "OMPI_COMM_WORLD_RANK"])
def test_the_rank_that_differs(lab, variable):
    for rank, text in enumerate(dumps_of_ranks(lab, variable)):
        (lab.folder / f"{rank}.json").write_text(text)
    files = [f"{rank}.json" for rank in range(4)]
    assert_names_the_odd_rank(judge(lab, "--merge", *files, files[0]))
    assert "Processes 77 on gpu-0, 77 on gpu-1" in lab.run("dump", "--merge", *files)[0]


def test_files_as_users_collect_them(lab):
    texts = dumps_of_ranks(lab)
    labelled = [[f"gpu-{rank}: {line}\n" for line in text.splitlines()] for rank, text in enumerate(texts)]
    plain = "".join(texts)
    variants = {
        "in a row": plain.encode(),
        "pdsh": "".join(itertools.chain(*itertools.zip_longest(*labelled, fillvalue=""))).encode(),
        "terminal": plain.replace("\n", "\r\n").encode(),
        "jq": "\n".join(json.dumps(json.loads(text), indent=2) for text in texts).encode(),
        "mark": plain.encode("utf-8-sig"),
        "powershell": plain.encode("utf-16"),
        "gzip": gzip.compress(plain.encode()),
    }
    for name, content in variants.items():
        (lab.folder / name).write_bytes(content)
        assert_names_the_odd_rank(judge(lab, "--merge", name))
    out, err = lab.run("dump", "--merge", "-", stdin="Welcome to gpu-0\n" + plain)
    assert out.startswith("Rank 2") and "stdin: lines that are no part of a dump" in err


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "it has no JSON"),
        ('{"schema":1,"processes":[\n{"pid":', "cut short or damaged"),
        ('{"name":"shop"}', "not a dump"),
        ('{"schema":2,"processes":[]}', "a later release"),
        ('{"schema":1,"processes":[]}', "it has no process"),
        ('{"schema":1,"processes":[1]}', "lacks its id"),
        (None, "No such file"),
    ],
)
def test_a_bad_file_is_named_and_the_others_are_judged(lab, content, words):
    (lab.folder / "good.json").write_text(
        lab.run("dump", "--json", "--for", 0, "-p", lab.start("ready(); block()").pid)[0]
    )
    if content is not None:
        (lab.folder / "bad.json").write_text(content)
    out, err = lab.run("dump", "--merge", "bad.json", "good.json", exits=2)
    assert "cannot read bad.json" in err and words in err and "MainThread" in out


@pytest.mark.parametrize(
    "source",
    [
        FULL_PIPE.format(command=["yes"], rescue=""),
        OWN_QUEUE.format(workers=3, waiting=3, timeout=None),
        SHARED_LOCKS.format(method="fork", kind="Lock"),
        THREADSAFE.format(call="spawn('client\\ud800', submit, asyncio.get_running_loop())", timeout=None),
        TASKS.format(hold=1e6),
    ],
    ids=["pipe", "executor", "shared locks", "tasks and a lone surrogate", "stuck tasks"],
)
def test_a_saved_dump_reads_as_it_was_written(lab, source):
    live = judge(lab, "--pid", lab.start(source).pid) if "Semaphore(2)" in source else hung(lab, source)
    (lab.folder / "saved.json").write_text(json.dumps(without_extras(live)))
    again = without_extras(judge(lab, "--merge", "saved.json"))
    assert json.dumps(again, indent=0).splitlines() == json.dumps(without_extras(live), indent=0).splitlines()


def test_a_dump_of_the_first_release_has_its_deadlock(lab):
    def thread(tid, name, holder, lock):
        wait = {"kind": "lock", "object": lock, "held_by": holder, "evidence": "inferred", "detail": "for a lock"}
        frame = {"kind": "python", "function": name, "file": "/srv/bank.py", "line": tid}
        return {"tid": tid, "name": name, "state": "blocked", "waits_for": wait, "frames": [frame]}

    threads = [thread(11, "buy", 12, "0x10"), thread(12, "refund", 11, "0x20")]
    process = {"pid": 10, "command": "python bank.py", "python": "3.12.1", "deadlocks": [[11, 12]], "threads": threads}
    (lab.folder / "old.json").write_text(json.dumps({"schema": 1, "processes": [process]}))
    dump = judge(lab, "--merge", "old.json", "--fail-on-hang", exits=1)
    assert (dump["first"], dump["deadlocks"]) == ("Deadlock: buy → refund → buy", [[11, 12]])
