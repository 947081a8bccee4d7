"""Run by a Python for Windows: starts a command in a new console, and plays the user there.

Each line of stdin is an expression over the functions below, and gets a line of JSON in answer.
"""

import ctypes
import json
import msvcrt
import os
import struct
import subprocess
import sys

kernel = ctypes.WinDLL("kernel32")


def open_console(name):
    return os.open(name, os.O_RDWR | os.O_BINARY)


def handle_of(descriptor):
    return ctypes.c_void_p(msvcrt.get_osfhandle(descriptor))


def screen():
    """The text of the buffer that is shown."""
    shown = open_console("CONOUT$")
    facts = ctypes.create_string_buffer(22)
    kernel.GetConsoleScreenBufferInfo(handle_of(shown), facts)
    columns, rows = struct.unpack_from("hh", facts)
    text, count = ctypes.create_unicode_buffer(columns * rows + 1), ctypes.c_ulong()
    kernel.ReadConsoleOutputCharacterW(handle_of(shown), text, columns * rows, 0, ctypes.byref(count))
    os.close(shown)
    return "\n".join(text.value[row * columns :][:columns].rstrip() for row in range(rows)).rstrip()


def press(letters):
    for letter in letters:
        event = struct.pack("HiHHHHI", 1, True, 1, 0, 0, ord(letter), 0)
        kernel.WriteConsoleInputW(handle_of(keyboard), event, 1, ctypes.byref(ctypes.c_ulong()))


def ctrl_c():
    kernel.SetConsoleCtrlHandler(None, True)  # The command was started before, and has not inherited this.
    kernel.GenerateConsoleCtrlEvent(0, 0)


if sys.argv[1] != "inside":
    inner = [sys.executable, __file__, "inside", *sys.argv[1:]]
    streams = {"stdin": sys.stdin, "stdout": sys.stdout, "stderr": sys.stderr}
    sys.exit(subprocess.call(inner, creationflags=subprocess.CREATE_NO_WINDOW, **streams))

kernel.SetConsoleCtrlHandler(None, False)
keyboard, output = open_console("CONIN$"), open_console("CONOUT$")
os.write(output, b"before the command\r\n")
command = subprocess.Popen(sys.argv[2:], stdin=keyboard, stdout=output, stderr=output)
for line in sys.stdin:
    print(json.dumps(eval(line)), flush=True)
