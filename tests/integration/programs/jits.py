"""A small JIT: hand-assembled functions that call their argument, and each way to announce them."""

import ctypes
import mmap
import os
import struct

# Each begins with a jump, as a shrink-wrapped function might, so that its prologue tells nothing.
# The table of `WITHOUT` has the return address in `COLUMN`, the rules `COMMON` at its start, and then `ROWS`.
ON_AARCH64 = os.uname().machine == "aarch64"
if ON_AARCH64:
    # stp x29, x30, [sp, -16]!; mov x29, sp; blr x0; ldp x29, x30, [sp], 16; ret
    WITH_FRAME_POINTER = struct.pack("<6I", 0x14000001, 0xA9BF7BFD, 0x910003FD, 0xD63F0000, 0xA8C17BFD, 0xD65F03C0)
    # sub sp, sp, 96; str x30, [sp, 8]; blr x0; ldr x30, [sp, 8]; add sp, sp, 96; ret
    WITHOUT = struct.pack("<7I", 0x14000001, 0xD10183FF, 0xF90007FE, 0xD63F0000, 0xF94007FE, 0x910183FF, 0xD65F03C0)
    MACHINE, COLUMN, COMMON, ROWS = 183, "1e", "0c1f00", "480e60 449e0b 48de 440e00"
else:
    WITH_FRAME_POINTER = bytes.fromhex("eb00 55 4889e5 ffd7 5d c3")  # push rbp; mov rbp, rsp; call rdi; pop rbp; ret
    WITHOUT = bytes.fromhex("eb00 4883ec58 ffd7 4883c458 c3")  # sub rsp, 88; call rdi; add rsp, 88; ret
    MACHINE, COLUMN, COMMON, ROWS = 62, "10", "0c0708 9001", "460e60 460e08"

page = mmap.mmap(-1, 4096, mmap.MAP_PRIVATE, mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
start = ctypes.addressof(ctypes.c_char.from_buffer(page))
kept = []


def emit(code):
    page[: len(code)] = code
    if ON_AARCH64:
        ctypes.CDLL("libgcc_s.so.1")["__clear_cache"](ctypes.c_void_p(start), ctypes.c_void_p(start + len(code)))
    return ctypes.CFUNCTYPE(None, ctypes.c_void_p)(start)


def eh_frame(pointer, encoding=0):
    """For `WITHOUT`. The pointer to it lies 32 bytes into the table."""

    def entry(body):
        body += bytes(-(len(body) + 4) % 8)
        return struct.pack("<I", len(body)) + body

    common = entry(bytes.fromhex(f"00000000 01 7a5200 01 78 {COLUMN} 01 {encoding:02x} {COMMON}"))
    body = struct.pack("<IqQ", len(common) + 4, pointer, len(WITHOUT)) + bytes.fromhex("00" + ROWS)
    return common + entry(body) + bytes(4)


def to_perf_map(name):
    with open(f"/tmp/perf-{os.getpid()}.map", "a") as file:
        print(f"{start:x} {len(WITHOUT):x} {name}", file=file)


def to_jitdump(name):
    def record(kind, body):
        return struct.pack("<IIQ", kind, 16 + len(body), 0) + body

    with open(f"jit-{os.getpid()}.dump", "a+b", buffering=0) as file:
        if not file.tell():
            file.write(struct.pack("<6I2Q", 0x4A695444, 1, 40, MACHINE, 0, os.getpid(), 0, 0))
            kept.append(mmap.mmap(file.fileno(), 40, mmap.MAP_PRIVATE, mmap.PROT_READ | mmap.PROT_EXEC))
        table = eh_frame(-len(WITHOUT) // 8 * 8 - 32, 0x1C)
        load = struct.pack("<2I4Q", 0, 0, start, start, len(WITHOUT), 0) + name.encode() + b"\0" + WITHOUT
        file.write(record(4, struct.pack("<3Q", len(table), 0, 0) + table) + record(0, load))


def to_libgcc(path):
    libgcc = ctypes.CDLL(path)
    # Enough others to give a B-tree some depth.
    for address in [*range(0x10000, 0x20000, 0x400), start]:
        kept.append(ctypes.create_string_buffer(eh_frame(address)))
        libgcc["__register_frame"](kept[-1])


def to_gdb(name, image=ctypes.create_string_buffer(1024), entry=(ctypes.c_uint64 * 4)()):  # noqa: B008
    """Each image takes the place of the last, so the descriptor does not change. libcalls.so must define it."""
    table, strings = eh_frame(start), b"\0.text\0.symtab\0.eh_frame\0" + name.encode() + b"\0"
    sections = [
        (0,) * 10,
        (1, 8, 6, start, 0, len(WITHOUT), 0, 0, 1, 0),
        (7, 2, 0, 0, 384, 48, 4, 1, 8, 24),
        (15, 1, 0, 0, 432, len(table), 0, 0, 1, 0),
        (0, 3, 0, 0, 432 + len(table), len(strings), 0, 0, 1, 0),
    ]
    header = struct.pack("<16s2HI3QI6H", b"\x7fELF\2\1\1", 1, MACHINE, 1, 0, 0, 64, 0, 64, 0, 0, 64, 5, 4)
    symbols = bytes(24) + struct.pack("<I2BH2Q", 25, 2, 0, 1, 0, len(WITHOUT))
    image.raw = header + b"".join(struct.pack("<2I4Q2I2Q", *each) for each in sections) + symbols + table + strings
    entry[2:] = ctypes.addressof(image), len(image)
    descriptor = (ctypes.c_uint64 * 3).in_dll(ctypes.CDLL("./libcalls.so"), "__jit_debug_descriptor")
    descriptor[:] = 1 | 1 << 32, ctypes.addressof(entry), ctypes.addressof(entry)
