"""Replaces itself again and again, by turns from its main thread and from another, until told to end.

SIGRTMIN stays blocked and so queues across each exec. Any other signal has its default effect.
"""

import select
import signal

from support import block, os, ready, spawn, sys, work

generation, signals = map(int, sys.argv[1:] or [0, 0])
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGRTMIN])
if generation == 0:
    ready()
spawn("busy", work)
work(0.02)
is_last = generation >= 2 and select.select([sys.stdin], [], [], 0)[0]
while signal.SIGRTMIN in signal.sigpending():
    signal.sigwait([signal.SIGRTMIN])
    signals += 1
if is_last:
    ready(wrong=[], signals={signal.SIGRTMIN: signals})
    os._exit(0)
command = [sys.executable, sys.argv[0], str(generation + 1), str(signals)]
if generation % 2:
    os.execv(sys.executable, command)
spawn("successor", os.execv, sys.executable, command)
block()
