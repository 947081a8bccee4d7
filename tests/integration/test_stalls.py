"""`record --stalls`. The programs stall for far longer than the limit, so that no test depends on speed."""

import re

import pytest
from harness import SERVERS, on

pytestmark = pytest.mark.alone


def stalls_in(summary):
    """What was held, for how many milliseconds, and the stack."""
    found = re.findall(r"^Stall at .* held (.*) for ([\d,]+) ms.*:\n((?:  .*\)\n)+)", summary, re.MULTILINE)
    assert f"Stalls: {len(found)}\n" in summary
    return [(what, int(length.replace(",", "")), stack) for what, length, stack in found]


@on("3.8", "3.12", "3.15", SERVERS)
def test_each_stall_of_a_loop_is_reported_and_a_busy_task_that_yields_is_not(lab, version):
    target = lab.start(f"""
        from {"uvloop" if version == SERVERS else "asyncio"} import run
        import asyncio
        def culprit(): time.sleep(0.4)
        async def polite():
            for _ in range(200):
                work(0.002)
                await asyncio.sleep(0)
        async def main():
            await polite()
            culprit()
            asyncio.get_running_loop().call_soon(culprit)
            await asyncio.sleep(0.8)
        ready()
        input()
        run(main())
    """)
    sampler = lab.record_in_background("--pid", target.pid, "--stalls", "250ms")
    target.communicate("\n")
    stalls = stalls_in(sampler.stderr.read())
    assert [(what, "culprit (" in stack) for what, _, stack in stalls] == [("its event loop", True)] * 2
    assert all(250 <= length < 2000 for _, length, _ in stalls)


@on("3.9", "3.14")
def test_a_call_that_keeps_the_gil_is_reported_even_if_it_never_ends(lab):
    target = lab.start("""
        import ctypes
        def hog(): ctypes.PyDLL(None).pause()
        spawn("sleeper", block)
        ready()
        hog()
    """)
    summary = lab.record("--pid", target.pid, "--stalls", "100ms", "-d", 0.4).summary
    ((what, _, stack),) = stalls_in(summary)
    assert what == "the GIL" and stack.splitlines()[-1].startswith("  hog (")
    assert f'thread {target.pid} "MainThread"' in summary and "had not let go" in summary


@on(SERVERS)
def test_a_greenlet_that_does_not_switch_is_reported(lab):
    script = lab.script("""
        import gevent
        def culprit(): time.sleep(0.4)
        gevent.sleep(0.3)
        gevent.spawn(culprit).join()
    """)
    stalls = stalls_in(lab.record("--stalls", "250ms", "--", lab.python, script).summary)
    assert [(what, "culprit (" in stack) for what, _, stack in stalls] == [("its event loop", True)]


def test_a_limit_that_the_rate_cannot_see_is_refused(lab):
    assert "raise --rate or --stalls" in lab.run("--pid", 1, "--stalls", "10ms", "-r", 100, exits=2)[1]
