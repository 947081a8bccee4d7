"""Reported seconds agree with the program's own clocks and the kernel's, also when the sampler gets little CPU."""

import json
import signal
import time
from collections import Counter

import pytest
from harness import name_of, on, wait_for_state
from pytest import approx

pytestmark = pytest.mark.alone

OUTPUT = ("-o", "out.speedscope.json")


def seconds_in(lab):
    """Of each function with its callees, and under "" of all."""
    saved = json.loads((lab.folder / OUTPUT[1]).read_text())
    names = [name_of(frame["name"]) for frame in saved["shared"]["frames"]]
    seconds = Counter()
    for thread in saved["profiles"]:
        for stack, milliseconds in zip(thread["samples"], thread["weights"], strict=True):
            for name in {"", *(names[frame] for frame in stack)} if stack else ():
                seconds[name] += milliseconds / 1000
    return seconds


def record(lab, source, *flags):
    """Gives the seconds that were reported, and what the program passed to `ready`."""
    out, _ = lab.run(*OUTPUT, *flags, "--", lab.python, lab.script(source))
    return seconds_in(lab), json.loads(out)


@pytest.mark.parametrize("flags", [(), ("-s",), ("--native",)], ids=str)
def test_a_phase_that_fills_the_cores_keeps_its_length(lab, flags):
    source = """
        def alone(): work(1.5)
        def crowded(pipe): os.read(pipe, 1)
        begin = time.monotonic()
        alone()
        middle = time.monotonic()
        read_end, write_end = os.pipe()
        for _ in range(10 * len(os.sched_getaffinity(0))):
            if os.fork() == 0:
                work(middle + 2 - time.monotonic())
                os._exit(0)
        os.close(write_end)
        before = time.monotonic()
        crowded(read_end)
        ready(alone=middle - begin, crowded=time.monotonic() - before)
    """
    seconds, truth = record(lab, source, *flags)
    assert seconds["alone"] == approx(truth["alone"], abs=0.15)
    assert seconds["crowded"] == approx(truth["crowded"], abs=0.4)


def test_the_time_in_which_the_sampler_was_stopped_is_a_hole(lab):
    target = lab.start("ready(); block()")
    sampler = lab.record_in_background("--pid", target.pid, "-d", 4, "-o", "out.pb.gz")
    time.sleep(0.5)
    sampler.send_signal(signal.SIGSTOP)
    wait_for_state(sampler.pid, "T")
    begin = time.monotonic()
    time.sleep(2)
    stopped = time.monotonic() - begin
    sampler.send_signal(signal.SIGCONT)
    summary = sampler.stderr.read()
    hole = float(summary.partition("Holes (")[2].split()[0])
    assert hole == approx(stopped, abs=0.3)
    assert f"Holes ({hole:.2f} s in all)" in lab.run("report", "out.pb.gz", "-f", "text", "-o", "-", *OUTPUT)[0]
    assert seconds_in(lab)["block"] == approx(4 - hole, abs=0.02)


@pytest.mark.parametrize("flags", [(), ("--blocking",), ("--native",)], ids=str)
def test_threads_on_one_core_get_the_cpu_time_that_each_was_charged(lab, flags):
    source = """
        import hashlib
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        data, end, used = bytes(1 << 22), time.monotonic() + 2, {}
        def digest(name, niceness):
            os.nice(niceness)
            while time.monotonic() < end: hashlib.sha256(data)
            used[name] = time.thread_time()
        def eager(): digest("eager", 0)
        def modest(): digest("modest", 5)
        for thread in [spawn(None, eager), spawn(None, modest)]: thread.join()
        ready(all=time.process_time(), **used)
    """
    seconds, truth = record(lab, source, "--mode", "cpu", *flags)
    assert truth["eager"] > 2 * truth["modest"]
    for name in "eager", "modest":
        assert seconds[name] == approx(truth[name], abs=0.06)
    assert seconds[""] == approx(truth["all"], abs=0.1)


@on("3.9", "3.14")
def test_cpu_time_behind_a_lock_goes_to_the_work_and_not_to_the_wait(lab):
    source = """
        lock, end, formatting = threading.Lock(), time.monotonic() + 2, []
        def acquire(): lock.acquire()
        def render():
            begin = time.thread_time()
            for number in range(3000): f"{number:>9}"
            formatting.append(time.thread_time() - begin)
        def log():
            while time.monotonic() < end:
                acquire()
                render()
                lock.release()
        for thread in [spawn(None, log) for _ in range(8)]: thread.join()
        ready(all=time.process_time(), render=sum(formatting))
    """
    seconds, truth = record(lab, source, "--mode", "cpu")
    assert seconds[""] == approx(truth["all"], abs=0.1)
    assert seconds["render"] == approx(truth["render"], abs=0.12 * truth["all"])


def test_a_call_that_wakes_another_program_is_not_charged_for_the_wait_that_follows(lab):
    source = """
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        read_end, write_end = os.pipe()
        if os.fork() == 0:
            os.close(write_end)
            while os.read(read_end, 1): work(0.001)
            os._exit(0)
        os.nice(10)
        def compute(): sum(range(20_000))
        def wake(): os.write(write_end, b"x")
        end, computing = time.monotonic() + 2.5, 0
        while time.monotonic() < end:
            begin = time.thread_time()
            compute()
            computing += time.thread_time() - begin
            wake()
        ready(compute=computing)
    """
    seconds, truth = record(lab, source, "--mode", "cpu")
    assert seconds["compute"] == approx(truth["compute"], rel=0.25)


def test_the_cpu_time_of_brief_threads_and_of_threads_without_python_is_in_the_sum(lab):
    library = lab.compile(
        """
        #include <pthread.h>
        #include <time.h>
        static void* burn(void* unused) {
          struct timespec used = {0};
          while (used.tv_nsec < 600000000) clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
          return unused;
        }
        void run(void) { pthread_t thread; pthread_create(&thread, 0, burn, 0); pthread_join(thread, 0); }
        """,
        "burn.so",
        "-shared",
        "-fPIC",
    )
    source = f"""
        import ctypes
        ctypes.CDLL({str(library)!r}).run()
        def request(): work(0.0005)
        for _ in range(1500): spawn(None, request).join()
        ready(all=time.process_time())
    """
    seconds, truth = record(lab, source, "--mode", "cpu")
    assert seconds[""] == approx(truth["all"], abs=0.1)
    assert seconds["<threads without Python>"] == approx(0.6, abs=0.15)
    assert seconds["request"] > 0.3 * (truth["all"] - 0.6)


@on("3.9", "3.12", "3.15")
def test_a_stall_that_is_a_collection_is_called_that(lab):
    source = """
        import asyncio, gc
        gc.disable()
        class Slow:
            def __del__(self): work(0.4)
        async def main():
            slow = Slow()
            slow.self = slow
            del slow
            await asyncio.sleep(0.1)
            gc.collect()
            await asyncio.sleep(0.1)
            work(0.4)
            await asyncio.sleep(0.1)
        asyncio.run(main())
    """
    summary = lab.record("--stalls", "250ms", "--", lab.python, lab.script(source)).summary
    stalls = [line for line in summary.splitlines() if "held its event loop" in line]
    assert ["in a garbage collection" in line for line in stalls] == [True, False], summary
