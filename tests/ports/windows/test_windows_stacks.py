"""Stacks and tasks against the own account of each CPython for Windows."""

import json

from harness import assert_same_stacks, functions_of, name_of, named, on
from test_tasks import graph_of
from wine_lab import ALL, USUAL

BUSY = """
    def leaf(number): return number + 1
    def left(number): return leaf(number)
    def right(number): return leaf(number)
    def crunch():
        while True:
            left(1)
            right(2)
    spawn("busy", crunch)
    spawn("idle", block)
    ready()
    block()
"""


@on(*ALL)
def test_every_shape_of_frame(lab):
    target = lab.start("shapes.py")
    for flags in ([], ["--blocking"]):
        process = lab.dump(target.id, *flags)
        assert_same_stacks(process, target.truth)
        assert process["python"] == target.truth["version"]
        assert process["free_threaded"] == lab.version.endswith("t")

    recorded = lab.record("--pid", target.id, "--threads", "-d", "0.5", "-r", 20)
    for name, thread in target.truth["threads"].items():
        frames = [f"{function} ({file}:{line})" for function, file, line in thread["frames"]]
        root = f"{name} (thread {thread['tid']})"
        assert [stack for stack in recorded if stack[0] == root] == [(root, *frames)]


@on(*ALL)
def test_the_graph_of_tasks_is_the_one_that_the_program_built(lab):
    target = lab.start("task_graph.py")
    process = lab.dump(target.id)
    # Early releases of 3.14 forget to take this awaiter out of their own records when a wait times out.
    if (lab.python.parent / "Lib/asyncio/tasks.py").read_text().count("discard_from_awaited_by(f, cur_task)") == 1:
        target.truth["tasks"]["given up"]["awaited_by"] = ["gave_up"]
    assert graph_of(process) == target.truth["tasks"]
    assert {task["thread"] for task in process["tasks"] if task["name"] != "orphan"} == {target.truth["loop_thread"]}
    assert process["task_deadlocks"] == process["warnings"] == []
    assert named(process["tasks"], "gave_up")["waits_for"]["kind"] == "sleep"


@on(*USUAL)
def test_the_tree_of_tasks_in_the_text_and_in_a_recording(lab):
    target = lab.start("task_graph.py")
    text = lab.run("dump", "--full", "--pid", target.id)[0]
    assert "direct child" in text
    assert "await asyncio.sleep(1e6)" in text
    stacks = lab.record("--pid", target.id, "--tasks", "-d", "1", "-r", 10)
    assert any(
        [name_of(frame) for frame in stack if ".py:" in frame] == ["direct", "idle", "sleep"] for stack in stacks
    )


@on("3.8", *USUAL, "3.14t")
def test_a_running_thread_has_only_stacks_that_exist(lab):
    target = lab.start(BUSY)
    for flags in ([], ["--blocking"], ["--gil"]):
        stacks = lab.record("--pid", target.id, "-d", "1", "-r", 100, *flags)
        names = [tuple(map(name_of, stack)) for stack in stacks]
        tails = {stack[stack.index("crunch") + 1 :] for stack in names if "crunch" in stack}
        assert tails
        assert tails <= {(), ("left",), ("right",), ("left", "leaf"), ("right", "leaf")}


@on(*USUAL)
def test_the_mode_of_the_cpu_leaves_out_those_that_sleep(lab):
    target = lab.start(BUSY.replace("ready()", "time.sleep(0.5); ready()"))
    stacks = lab.record("--pid", target.id, "-d", "1", "-r", 50, "--mode", "cpu")
    assert stacks.holding("crunch") > 0
    assert stacks.holding("block") == 0


@on(*ALL)
def test_names_of_every_width_and_locals(lab):
    target = lab.start(r"""
        source = "def maß(): ошибка(2**70, [1.5, 'é'])\ndef ошибка(big, items): 𐐀()\ndef 𐐀(): block()"
        exec(compile(source, "a;b.py", "exec"))
        spawn("🐍", maß)
        report_and_block()
    """)
    process = lab.dump(target.id, "--locals")
    assert_same_stacks(process, target.truth)
    frame = named(process["threads"], "🐍")["frames"][-3]
    assert frame["locals"] == {"big": str(2**70), "items": "[1.5, 'é']"}


@on("3.11", *USUAL)
def test_a_deadlock_of_with_statements(lab):
    target = lab.start("""
        def cross(first, second):
            with first:
                both.wait()
                with second:
                    pass
        a, b, both = threading.Lock(), threading.RLock(), threading.Barrier(2)
        threads = [spawn("left", cross, a, b), spawn("right", cross, b, a)]
        line = cross.__code__.co_firstlineno + 3
        while any(sys._current_frames()[thread.ident].f_lineno != line for thread in threads):
            time.sleep(0.01)
        time.sleep(0.2)
        ready(tids=sorted(thread.native_id for thread in threads))
        block()
    """)
    assert list(map(sorted, lab.dump(target.id)["deadlocks"])) == [target.truth["tids"]]


def test_the_first_thread_has_its_name_without_threading(lab):
    code = "import os, time; print(os.getpid(), flush=True); time.sleep(1e6)"
    target = lab.spawn(lab.python, "-S", "-c", code)
    pid = int(target.stdout.readline())
    (thread,) = lab.dump(pid)["threads"]
    assert (thread["name"], functions_of(thread)) == ("MainThread", ["<module>"])

    (process,) = json.loads(lab.run("dump", "--json", "--match", r"-S -c .*getpid\(\)")[0])["processes"]
    assert process["pid"] == pid
    assert "regular expression" in lab.run("dump", "--match", "(", exits=2)[1]
