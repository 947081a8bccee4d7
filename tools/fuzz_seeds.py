"""Sound inputs for each fuzzer to start from."""

import base64
import gzip
import json
import marshal
import random
import struct
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import interpreters

SUBJECTS = ["3.9", "3.11", "3.12 greenlet", "3.13", "3.14", "3.14t"]
SAVED = Path(__file__).parents[1] / "tests/saved"
LOADED_AT = 0x7F0000000000  # As in tests/fixtures/fake_target.h.
CODE = 0x1000  # As in tests/fuzz/programs.cpp.
SOURCE = """
namespace shape {
template <class T> static inline T twice(T n) { return 2 * n + (n > 9 ? twice(n / 9) : 0); }
struct Box { __attribute__((noinline)) Box(int); volatile int side; };
Box::Box(int n) { for (side = 0; side < n;) side = twice(side + 1); }
}
extern "C" {
EXPORT __attribute__((section(SECTION))) long _PyRuntime[2] = {1};
int (*other)(char*);
EXPORT int area(int side) { char room[5000]; return shape::twice(side) + other(room) + shape::Box(side).side; }
static __attribute__((noinline)) int grown(int n) { return other((char*)__builtin_alloca(n)) + n; }
EXPORT int last(int n) { return n > 2 ? area(grown(n)) : 0; }
#ifdef _WIN32
struct Node { Node *next, *previous; const void* entries; char gap[24]; void* base; int more[7], count; };
extern Node head, node;
extern char __ImageBase;
extern const unsigned entries[] = {0x1000, 0x1010, 0x2000};
Node head = {&node, &node}, node = {&head, &head, entries, {}, &__ImageBase, {}, 1};
EXPORT Node* RtlGetFunctionTableListHead() { return &head; }
void __chkstk() {}
#endif
}
"""
FOR_ELF = "-O2 -fPIC -nostdlib -DEXPORT= -DSECTION='\".PyRuntime\"' in.cpp"
# With -N the file is laid out as its memory is.
LIBRARY = f"{FOR_ELF} -shared -Wl,-N,-e,area -o out"
PRINT_TABLES = """
import json.decoder, sys
code = json.decoder.py_scanstring.__code__
sys.stdout.buffer.write(bytes(4) + getattr(code, sys.argv[1]))
"""


def made(*commands: str) -> bytes:
    """The file `out` that these commands make of SOURCE."""
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "in.cpp").write_text(SOURCE)
        run = subprocess.run(" && ".join(commands), shell=True, cwd=folder, capture_output=True, text=True)
        if run.returncode != 0:
            raise SystemExit(f"error: a seed cannot be made with {run.args}:\n{run.stderr}")
        return (Path(folder) / "out").read_bytes()


def line_table() -> list[bytes]:
    tables = ("3.9", "co_lnotab"), ("3.10", "co_linetable"), ("3.14", "co_linetable"), ("3.14", "co_exceptiontable")
    return [subprocess.check_output([interpreters.python(name), "-c", PRINT_TABLES, table]) for name, table in tables]


def elf() -> list[bytes]:
    return [
        made(f"g++ {LIBRARY} -g"),
        made(f"clang++ {LIBRARY} -gdwarf-5 -ffunction-sections"),
        made(f"g++ {LIBRARY} -gdwarf-4 -gz -fno-asynchronous-unwind-tables -fno-exceptions"),
        made(f"g++ {LIBRARY} -s -Wl,--hash-style=sysv,--build-id=none", "objcopy --add-gnu-debuglink=in.cpp out"),
        made(
            f"g++ {LIBRARY} -g",
            "objcopy -g out mini && xz -0 mini && printf 'other\\0id' > link",
            "objcopy --add-section .gnu_debugdata=mini.xz --add-section .gnu_debugaltlink=link out",
        ),
    ]


def for_windows(result: str) -> bytes:
    return made(
        "clang++ --target=x86_64-windows-msvc -O2 -g -gcodeview -c in.cpp -o in.obj"
        " '-DEXPORT=__declspec(dllexport)' -DSECTION='\"PyRuntime\"'",
        f"lld-link in.obj /dll /noentry /debug /driver /align:512 /base:{LOADED_AT:#x} /out:in.dll /pdb:in.pdb",
        f"mv {result} out",
    )


def pe() -> list[bytes]:
    file = for_windows("in.dll")
    (header,) = struct.unpack_from("<I", file, 0x3C)
    count, optional_size = struct.unpack_from("<H12xH", file, header + 6)
    image = file[:1024]
    for index in range(count):
        address, size, offset = struct.unpack_from("<III", file, header + 24 + optional_size + 40 * index + 12)
        image = image.ljust(address, b"\0") + file[offset : offset + size]
    return [image]


def pdb() -> list[bytes]:
    """The linker's, in the smallest blocks, and without the streams that are never read."""
    file = for_windows("in.pdb")

    def words(data: bytes) -> list[int]:
        return [word for (word,) in struct.iter_unpack("<I", data)]

    def joined(numbers: list[int], size: int) -> bytes:
        return b"".join(file[number * 4096 :][:4096] for number in numbers)[:size]

    size, list_block = struct.unpack_from("<I4xI", file, 44)
    count, *rest = words(joined(words(joined([list_block], 4)), size))
    sizes, old_blocks, new_blocks, body = rest[:count], rest[count:], list[int](), b""
    for index, length in enumerate(sizes):
        stream, old_blocks = joined(old_blocks, length), old_blocks[(length + 4095) // 4096 :]
        if index == 1:
            guid = stream[12:28]
        sizes[index] = length = 0 if length > 2048 else length
        new_blocks += range(3 + len(body) // 512, 3 + (len(body) + length + 511) // 512)
        body += stream[:length] + bytes(-length % 512)
    directory = struct.pack(f"<{1 + count + len(new_blocks)}I", count, *sizes, *new_blocks)
    header = file[:32] + struct.pack("<I8xI4xI", 512, len(directory), 1)
    return [guid + b"".join(block.ljust(512, b"\0") for block in (header, b"\2", directory)) + body]


def macho() -> list[bytes]:
    return [
        made(
            f"clang++ --target={cpu}-macos11 -O2 -fno-stack-protector -c in.cpp -o in.o"
            " -DEXPORT= -DSECTION='\"__DATA,PyRuntime\"'",
            f"$(clang++ -print-prog-name=ld64.lld) -arch {cpu} -platform_version macos 11 11 -dylib in.o -o out"
            f" -undefined dynamic_lookup {more}",
        )
        for cpu, more in (("x86_64", ""), ("arm64", "-no_adhoc_codesign"), ("x86_64", "-no_function_starts"))
    ]


def symbols() -> list[bytes]:
    return [
        b"_ZNSt6vectorISt4pairIiS0_IlPKcEESaIS4_EE12emplace_backIJRiS3_EEERS4_DpOT_.cold",
        b"_ZZN5shape3Box4sizeB5cxx11EvENKUlT_E_clIiEEDTplfp_Li1EES1_@GLIBCXX_3.4",
        b"_ZN4core3ptr13drop_in_place17h0123456789abcdefE.llvm.1",
        b"_RINvNtCs1234_4core3mem4swapFG_RL0_hEuTlB2_EEB4_",
        b"??1Box@shape@@QEAA@XZ",
    ]


def core() -> list[bytes]:
    def note(kind: int, content: bytes) -> bytes:
        return struct.pack("<III8s", 5, len(content), kind, b"CORE") + content + bytes(-len(content) % 4)

    def file(notes: bytes) -> bytes:
        return (
            struct.pack("<16sHHIQQQIHHH6x", b"\x7fELF\2\1\1", 4, 62, 1, 0, 64, 0, 0, 64, 56, 3)
            + struct.pack("<II6Q", 4, 0, 232, 0, 0, len(notes), 0, 4)
            + struct.pack("<II6Q", 1, 6, 232 + len(notes), stack_at, 0, len(stack), 4096, 4096)
            + struct.pack("<II6Q", 1, 5, 232 + len(notes) + len(stack), 0x10000, 0, 4096, 8192, 4096)
            + notes
            + stack
            + library
        )

    library = made(f"g++ {LIBRARY} -s").ljust(4096, b"\0")
    entry, stack_at = 0x10000 + struct.unpack_from("<Q", library, 24)[0], 0x20000
    stack = struct.pack("<5Q16x16s", entry + 40, 1, stack_at + 56, 0, 0, b"python\0app.py")
    status = note(1, struct.pack("<I28xI76x15Q4Q8Q8x", 6, 7, *[stack_at] * 15, 202, entry, 0, 0, stack_at, *[0] * 7))
    notes = (
        status
        + note(3, struct.pack("<24xI12x16s80s", 7, b"python", b"python app.py"))
        + note(6, struct.pack("<8Q", 9, entry, 25, stack_at + 40, 31, stack_at + 63, 0, 0))
    )
    whole = file(notes + note(0x46494C45, struct.pack("<5Q", 1, 4096, 0x10000, 0x12000, 0) + b"/bin/python\0"))
    return [whole, file(notes), *(subprocess.check_output([tool, "-c"], input=whole) for tool in ("gzip", "zstd"))]


def eh_frame(instructions: str) -> bytes:
    def entry(body: bytes) -> bytes:
        body += bytes((4 - len(body)) % 8)
        return struct.pack("<I", len(body)) + body

    common = entry(bytes.fromhex("00000000 01 7a5200 01 78 10 01 00 0c0708 9001"))
    return (
        common + entry(struct.pack("<IQQB", len(common) + 4, CODE, 0x100, 0) + bytes.fromhex(instructions)) + bytes(4)
    )


def unwind_rules() -> list[bytes]:
    stack = struct.pack("<32Q", *(CODE + 9 * index if index % 2 else LOADED_AT + 8 * index + 32 for index in range(32)))
    rules = ["0e10 8602 0d06", "0f 0b 7708 8000 3f 1a 3b 2a 33 24 22", "0e20 41 10 03 02 7708 16 0c 03 7700 06"]
    return [stack + eh_frame(rule) for rule in rules]


def jit_records() -> list[bytes]:
    def record(kind: int, body: bytes) -> bytes:
        return struct.pack("<IIQ", kind, 16 + len(body), 0) + body

    table, image = eh_frame("0e10"), made(f"g++ {LIBRARY} -Wl,-Ttext={CODE:#x}")
    jitdump = (
        struct.pack("<4I24x", 0x4A695444, 1, 40, 62)
        + record(4, struct.pack("<3Q", len(table) + 4, 4, 0) + table + bytes(4))
        + record(0, struct.pack("<5Q", 0, CODE, CODE, 12, 0) + b"first\0" + bytes(12))
        + record(1, struct.pack("<6Q", 0, 2 * CODE, CODE, 2 * CODE, 12, 0))
    )
    gdb = struct.pack("<II6Q", 1, 1, LOADED_AT + 24, LOADED_AT + 24, 0, 0, LOADED_AT + 56, len(image)) + image
    libgcc = struct.pack("<7Q", LOADED_AT + 8, 2**64 - 1, 0, 0, LOADED_AT + 56, 0x7F8, 0) + table
    tree = struct.pack("<QQII3Q", LOADED_AT + 8, 0, 1, 1, CODE, 0x100, LOADED_AT + 48)
    tree += struct.pack("<6Q", 0, 0, 0, LOADED_AT + 96, 0x7F8, 0) + table
    return [b"1000 10 first\n0x2000 0xc _ZN3jit6secondEv\n", jitdump, gdb, libgcc, tree]


def pprof() -> list[bytes]:
    packed = (SAVED / "version-1.pb.gz").read_bytes()
    page = b'<!doctype html><script id="profile" type="application/octet-stream">%s</script>' % base64.b64encode(packed)
    foreign = gzip.decompress(packed).replace(b"#pystack", b"#another")
    return [packed, gzip.decompress(packed), page, foreign]


def collapsed() -> list[bytes]:
    saved = [path.read_bytes()[:2000].rpartition(b"\n")[0] for path in SAVED.glob("*.collapsed")]
    return [*saved, b"Run of day 2\nstack count\na.py:-1 - f;task 1.25\nP1;T2;a.py:f;L3 1e2\nmain;step 2 30\nTotal 9"]


def speedscope() -> list[bytes]:
    frames = [{"name": "thread 1"}, {"name": "f", "file": "a.py", "line": 2}]
    events = [
        {"type": kind, "frame": frame, "at": at / 2}
        for at, (kind, frame) in enumerate(zip("OOCC", (0, 1, 1, 0), strict=True))
    ]
    evented = {"type": "evented", "name": "CPU time profile for 1:0:2", "unit": "seconds", "events": events}
    sampled = {"type": "sampled", "name": "thread 1 of process 2", "unit": "milliseconds"}
    ours = {"exporter": "pystack-sample", "pystack-sample": {"seconds": "1", "mode": "cpu", "rate": "500"}}
    files: list[dict[str, object]] = [
        {"profiles": [evented]},
        {**ours, "profiles": [{**sampled, "samples": [[0, 1], []], "weights": [4, 1]}]},
    ]
    made_up = [json.dumps({"shared": {"frames": frames}, **file}).encode() for file in files]
    return [*made_up, (SAVED / "py-spy.speedscope.json").read_bytes()]


def pstats() -> list[bytes]:
    main, step, sleep = ("a.py", 1, "main"), ("a.py", 5, "step"), ("~", 0, "<built-in method time.sleep>")
    stats = {
        main: (1, 2, 0.5, 3.0, {step: (1, 0, 0.1, 1.0)}),
        step: (2, 1 << 40, 0.5, 2.5, {main: (2, 2, 0.5, 2.5)}),
        sleep: (1, 1, 2.0, 2.0, {step: 1}),
    }
    return [marshal.dumps(stats, version) for version in (0, 2, 4)]


def changes(*counts: int) -> list[bytes]:
    chance = random.Random(1)
    return [bytes([subject]) + chance.randbytes(8 * count) for subject in range(len(SUBJECTS)) for count in counts]


SEEDS: dict[str, Callable[[], list[bytes]]] = {
    "offsets": lambda: changes(1, 4),
    "walk": lambda: changes(0, 30, 200),
    "objects": lambda: changes(0, 30, 200),
    "heap": lambda: changes(0, 30, 200),
    "tasks": lambda: changes(0, 30, 200),
    "line_table": line_table,
    "elf": elf,
    "pe": pe,
    "pdb": pdb,
    "macho": macho,
    "symbols": symbols,
    "core": core,
    "unwind_rules": unwind_rules,
    "jit_records": jit_records,
    "collapsed": collapsed,
    "pprof": pprof,
    "pstats": pstats,
    "speedscope": speedscope,
    "saved_dump": lambda: [(SAVED / "dump.json").read_bytes()],
}
