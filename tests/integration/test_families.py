"""Children, forks and execs."""

import json
import re
import time

import interpreters
import pytest
from harness import assert_same_stacks, name_of, on

pytestmark = pytest.mark.alone


@on("3.8", "3.12", "3.15")
@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_each_worker_of_a_pool(lab, method):
    script = lab.script(f"""
        import multiprocessing
        def job(_):
            time.sleep(0.5)
            return os.getpid()
        if __name__ == "__main__":
            with multiprocessing.get_context("{method}").Pool(3) as pool:
                open("pids", "w").write(json.dumps(pool.map(job, range(6), 1)))
    """)
    stacks = lab.record("-s", "-t", "-r", 100, "--", lab.python, script)
    workers = set(json.loads((lab.folder / "pids").read_text()))
    assert {stack[:2] for stack in stacks if name_of(stack[-1]) == "job"} == {
        (f"process {pid}", f"MainThread (thread {pid})") for pid in workers
    }
    # A count is in ticks of the length that was achieved, and the start of the workers may fill every core.
    missed = sum(map(float, re.findall(r"Ticks missed \(([\d.]+)%", stacks.summary))) / 100
    assert stacks.holding("job") == pytest.approx(300 * (1 - missed), rel=0.2)


def test_equal_stacks_merge_and_children_without_the_flag_are_mentioned(lab):
    target = lab.start("""
        for _ in range(3):
            if os.fork() == 0: break
        else:
            ready()
        block()
    """)
    alone = lab.record("--pid", target.pid, "-d", "0.3", "-r", 100)
    assert "Child processes were left out" in alone.summary
    together = lab.record("--pid", target.pid, "-d", "0.3", "-r", 100, "-s")
    assert "left out" not in together.summary
    assert "of 4 processes" in together.summary
    assert max(together.values()) == pytest.approx(4 * alone.holding("block"), rel=0.25)


def test_a_late_child_is_mentioned_and_a_lone_process_has_none(lab):
    assert "left out" not in lab.record("--", lab.python, lab.script("spawn('thread', block); work(0.3)")).summary
    assert "left out" in lab.record("--", lab.python, lab.script("work(0.3); os.system('sleep 0.3')")).summary


def test_a_launcher_s_second_python_is_mentioned(lab):
    command = f"{lab.python} {lab.script('time.sleep(1)')}"
    assert "left out" in lab.record("--", "sh", "-c", f"{command} & {command}; wait").summary


def test_a_foreign_child_does_not_prolong_the_recording(lab):
    target = lab.start("import subprocess; subprocess.Popen(['sleep', '100']); ready(); block()")
    sampler = lab.record_in_background("--pid", target.pid, "-s")
    time.sleep(0.2)
    target.kill()
    assert sampler.wait(10) == 0


@on("3.9", "debian")
def test_brief_and_foreign_children_cost_nothing(lab):
    script = lab.script("""
        import subprocess
        spawn("steady", block)
        for _ in range(40):
            subprocess.run(["true"])
            subprocess.run([sys.executable, "-S", "-c", "import os; os.kill(os.getpid(), 9)"])
            if os.fork() == 0: os._exit(0)
            os.wait()
        subprocess.run(f"{sys.executable} -c 'import support; support.work(0.3)'; :", shell=True)
        sys.exit(7)
    """)
    stacks = lab.record("-s", "-t", "--", lab.python, script, exits=7)
    assert stacks.holding("work")
    assert "warning" not in stacks.summary
    # A child holds a copy of its parent's thread states for a moment. They are no threads of its own.
    assert len({stack[0] for stack in stacks if name_of(stack[-1]) == "block"}) == 1


@on("3.8", "3.11.0", "debian", "3.14")
def test_thread_ids_after_a_fork(lab):
    target = lab.start("""
        def child():
            if os.fork() == 0:
                spawn("new", block)
                report_and_block()
        spawn("forker", child)
        block()
    """)
    process = lab.dump(target.truth["pid"])
    assert_same_stacks(process, target.truth)
    assert [thread["tid"] for thread in process["threads"]] == [
        target.truth["pid"],
        target.truth["threads"]["new"]["tid"],
    ]


@on("3.10", "debian", "3.14")
def test_sampling_goes_on_after_each_exec(lab):
    """Debian's interpreter is not position-independent: after an exec, its runtime is where it was."""
    script = lab.script("""
        def first(): time.sleep(0.4)
        def second(): time.sleep(0.4)
        def third(): time.sleep(0.4)
        step = len(sys.argv)
        [first, second, third][step - 1]()
        again = [sys.executable, *sys.argv, "again"]
        if step == 1: os.execv(sys.executable, again)
        if step == 2: os.execv("/bin/sh", ["sh", "-c", "sleep 0.1; exec " + " ".join(again)])
    """)
    stacks = lab.record("-r", 100, "--", lab.python, script)
    assert [stacks.holding(name) for name in ("first", "second", "third")] == pytest.approx([40] * 3, abs=10)


@on("3.8", "3.14")
def test_a_launched_command_is_sampled_before_its_script_begins(lab):
    import_system = lab.record("-r", 10000, "--", lab.python, "-c", "pass")
    assert any("importlib" in stack[0] for stack in import_system)


def test_behind_uv(lab):
    uv = interpreters.install("uv", "uv")
    script = lab.script("work(0.3)")
    command = [uv, "run", "--offline", "--no-cache", "--no-project", "--python", lab.python, script]
    assert lab.record("--", *command).holding("work")
