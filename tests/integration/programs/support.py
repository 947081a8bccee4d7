"""Imported by every program that the tests sample: ways to block and to work, and the interpreter's own account."""

import functools
import json
import os
import sys
import threading
import time
import traceback
from pathlib import Path


def allow_any_reader():
    """Under Yama, a process without CAP_SYS_PTRACE, even root's, may read only its descendants, and those that call
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY). A fork does not inherit that."""
    try:
        import ctypes
    except ImportError:  # As in a program that exports nothing.
        return
    allow = functools.partial(ctypes.CDLL(None).prctl, 0x59616D61, ctypes.c_ulong(-1), 0, 0, 0)
    allow()
    os.register_at_fork(after_in_child=allow)


if sys.platform == "linux":
    allow_any_reader()


def block(*_):
    time.sleep(1e6)


def work(seconds=1e6):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        pass


def spawn(name, function, *arguments):
    thread = threading.Thread(name=name, target=function, args=arguments, daemon=True)
    thread.start()
    return thread


def ready(**facts):
    print(json.dumps({"pid": os.getpid(), **facts}), flush=True)


def settle():
    """Waits until all other threads sleep in the kernel, and have done so for a while."""

    def states():
        others = set(os.listdir("/proc/self/task")) - {str(threading.get_native_id())}
        try:
            return [
                (
                    Path(f"/proc/self/task/{tid}/schedstat").read_text(),
                    Path(f"/proc/self/task/{tid}/syscall").read_text(),
                    b") D " in Path(f"/proc/self/task/{tid}/stat").read_bytes(),
                )
                for tid in sorted(others)
            ]
        except OSError:
            return None

    def is_busy(now):
        # A thread may also stand still while it waits for the disk, as in an import on a busy machine.
        on_disk = time.monotonic() < patient_until and any(is_uninterruptible for *_, is_uninterruptible in now)
        return on_disk or any("running" in call for _, call, _ in now)

    before, patient_until = None, time.monotonic() + 3
    while (now := states()) != before or now is None or is_busy(now):
        before = now
        time.sleep(0.02)


def report_when_settled(**facts):
    settle()
    ready(reporter=threading.get_native_id(), **facts)
    block()


def stack_of(innermost):
    return [
        [getattr(frame.f_code, "co_qualname", frame.f_code.co_name), frame.f_code.co_filename, line]
        for frame, line in reversed(list(traceback.walk_stack(innermost)))
    ]


def report_and_block(**facts):
    """Waits until all other threads are in `block`, and reports their stacks."""
    others = [thread for thread in threading.enumerate() if thread is not threading.current_thread()]
    sleeping = (block.__code__, block.__code__.co_firstlineno + 1)
    while True:
        tops = sys._current_frames()
        if all((tops[thread.ident].f_code, tops[thread.ident].f_lineno) == sleeping for thread in others):
            break
        time.sleep(0.01)
    threads = {thread.name: {"tid": thread.native_id, "frames": stack_of(tops[thread.ident])} for thread in others}
    del tops
    ready(threads=threads, version=sys.version.split()[0], **facts)
    block()
