"""A thread that we have suspended goes on, however we end."""

import os
import signal
import time

from harness import wait_for_state, wait_until
from wine_lab import SAMPLER

# Prints the suspend count of a thread for each line that it gets.
WATCHER = """
    import ctypes
    thread = ctypes.c_void_p(ctypes.windll.kernel32.OpenThread(0x40, False, int(sys.argv[1])))
    ready()
    for _ in sys.stdin:
        count = ctypes.c_ulong()
        assert ctypes.windll.ntdll.NtQueryInformationThread(thread, 35, ctypes.byref(count), 4, None) == 0
        print(count.value, flush=True)
"""


class Scene:
    """A busy thread, and a sampler that pauses it all the time."""

    def __init__(self, lab):
        target = lab.start("ready(tid=threading.get_native_id()); work()")
        self.watcher = lab.start(WATCHER, target.truth["tid"])
        self.sampler = lab.spawn(SAMPLER, "--pid", target.id, "--blocking", "-r", 10000, "-o", "out.folded")
        wait_until(self.is_suspended, 60)
        (self.watchdog,) = (pid for pid, line in lab.unix_processes().items() if "pystack-sample-watchdog" in line)

    def is_suspended(self):
        print(file=self.watcher.stdin, flush=True)
        return int(self.watcher.stdout.readline()) > 0

    def freeze_in_a_pause(self):
        """A call that the sampler has already made may still resume the thread, so this looks twice."""

        def attempt():
            os.kill(self.sampler.pid, signal.SIGCONT)
            time.sleep(0.01)
            os.kill(self.sampler.pid, signal.SIGSTOP)
            wait_for_state(self.sampler.pid, "T")
            return self.is_suspended() and self.is_suspended()

        wait_until(attempt, 60)


def test_the_watchdog_resumes_the_thread_of_a_killed_sampler_and_ends(lab):
    scene = Scene(lab)
    scene.freeze_in_a_pause()
    os.kill(scene.watchdog, signal.SIGSTOP)
    wait_for_state(scene.watchdog, "T")
    scene.sampler.kill()
    scene.sampler.wait()
    time.sleep(0.5)
    assert scene.is_suspended(), "something else than the watchdog has resumed it"

    os.kill(scene.watchdog, signal.SIGCONT)
    wait_until(lambda: not scene.is_suspended())
    wait_until(lambda: scene.watchdog not in lab.unix_processes())


def test_no_pause_begins_once_the_watchdog_is_killed(lab):
    scene = Scene(lab)
    scene.freeze_in_a_pause()
    os.kill(scene.watchdog, signal.SIGKILL)
    os.kill(scene.sampler.pid, signal.SIGCONT)
    # With a watchdog, the thread is suspended for most of the time.
    wait_until(lambda: not any(scene.is_suspended() for _ in range(500)))
    assert scene.sampler.poll() is None


def test_cpu_mode_needs_no_right_to_suspend(lab):
    target = lab.start("""
        import ctypes
        from ctypes import byref, c_void_p
        # Everyone is denied THREAD_SUSPEND_RESUME and THREAD_SET_INFORMATION, and allowed the rest.
        rules, descriptor, security = "D:(D;;0x22;;;WD)(A;;0x1fffff;;;WD)", c_void_p(), ctypes.windll.advapi32
        assert security.ConvertStringSecurityDescriptorToSecurityDescriptorW(rules, 1, byref(descriptor), None)
        assert security.SetKernelObjectSecurity(c_void_p(-2), 4, descriptor)
        assert not ctypes.windll.kernel32.OpenThread(2, False, threading.get_native_id())
        def job(): ready(), sum(range(10**15))
        job()
    """)
    assert lab.record("--pid", target.id, "--mode", "cpu", "-d", 1, "-r", 20).holding("job")
