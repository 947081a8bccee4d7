"""Native frames: unwinding, merging, the module map and symbols."""

import functools
import http.server
import os
import re
import shutil
import struct
import subprocess
import threading
import time
import zlib

import pytest
import test_cores as cores
from harness import ALL, BUILD, PROGRAMS, name_of, needs_root, on
from native_lab import (
    CALLS,
    FFI_CALL,
    SCANNED,
    count,
    dumped,
    frames_of,
    in_order,
    library,
    markers,
    names,
    scientific_python,
    without_unmatched,
)

THROUGH_C = """
    import ctypes
    calls = ctypes.CDLL("./libcalls.so")
    def py_leaf(): block()
    def py_key(_): calls.c_outer(ctypes.CFUNCTYPE(None)(py_leaf))
    def py_root(): [1].sort(key=py_key)
    spawn("worker", py_root)
    report_and_block()
"""
BUSY = """
    import ctypes
    calls = ctypes.CDLL("./libcalls.so")
    def py_leaf(): sum(n for n in range(20))
    def py_key(_): return calls.c_outer(callback)
    def py_root():
        while True:
            sorted(range(3), key=py_key)
    callback = ctypes.CFUNCTYPE(None)(py_leaf)
    spawn("worker", py_root)
    ready()
    block()
"""
ONLY_FRAME_POINTERS = ("-fno-asynchronous-unwind-tables", "-fno-unwind-tables", "-fno-omit-frame-pointer")
NO_TABLES = (*ONLY_FRAME_POINTERS, "-fomit-frame-pointer")


def run(lab, *command):
    return subprocess.run(command, cwd=lab.folder, check=True, capture_output=True, text=True).stdout


def build_id(lab, path):
    return re.search(r"Build ID: (\w+)", run(lab, "readelf", "-n", path))[1]


@on(*ALL)
def test_python_and_c_frames_interleave(lab):
    library(lab)
    seen = names(dumped(lab, lab.start(THROUGH_C)))
    assert in_order(f"py_root py_key {FFI_CALL} c_outer c_inner py_leaf block", seen), seen
    assert seen[-1] in ("select", "clock_nanosleep")
    assert any(name.startswith("list_sort") for name in seen[seen.index("py_root") : seen.index("py_key")])
    assert not [name for name in seen if re.search("^<|Eval|Vectorcall|MakeTpCall", name)]


def test_a_flag_shows_the_plumbing_and_the_text_shows_native_frames(lab):
    library(lab, CALLS, "-g")
    target = lab.start(THROUGH_C)
    frames = dumped(lab, target, "--native-all")
    assert in_order("_PyEval_EvalFrameDefault py_root _PyEval_EvalFrameDefault py_key c_outer", names(frames))
    (outer,) = (frame for frame in frames if frame["function"] == "c_outer")
    source = str(lab.folder / "libcalls.so.c")
    assert outer == {"kind": "native", "function": "c_outer", "module": "libcalls.so", "file": source, "line": 4}
    assert f"c_outer ({source}:4)" in lab.run("dump", "-n", "-p", target.pid)[0]


@pytest.mark.parametrize(("version", "stripped"), [("3.9", True), ("debian", True), ("3.12", True), ("3.15", False)])
@pytest.mark.parametrize("flag", ["--nonblocking", "--blocking"])
@pytest.mark.alone
def test_running_stacks_merge_even_in_a_stripped_interpreter(lab, stripped, flag):
    library(lab)
    python, home = lab.python, lab.python.parents[1]
    if stripped:
        python = lab.folder / "stripped"
        run(lab, "objcopy", "-S", "-R", ".note.gnu.build-id", "-R", ".gnu_debuglink", lab.python.resolve(), python)
    target = lab.start(BUSY, [python], PYTHONHOME=str(home), LD_LIBRARY_PATH=str(home / "lib"))
    stacks = lab.record("-n", "-p", target.pid, "-d", 0.7, "--mode", "cpu", flag)
    if flag == "--nonblocking":
        stacks = without_unmatched(stacks)
    assert stacks.holding("py_leaf") > 0
    assert count(stacks, "start_thread py_root py_key c_outer c_inner py_leaf") == stacks.holding("py_leaf")
    assert count(stacks, "py_root py_key c_outer") == stacks.holding("c_outer")
    assert markers(stacks) <= {SCANNED, "<GC>"}  # libffi's closures have no table.


@on("3.10", "3.14")
@pytest.mark.parametrize(
    "flags",
    [(*NO_TABLES, "-g"), ONLY_FRAME_POINTERS, ("-Wl,--no-eh-frame-hdr",)],
)
def test_other_ways_to_unwind_need_no_scan(lab, flags):
    library(lab, CALLS, *flags)
    seen = names(dumped(lab, lab.start(THROUGH_C)))
    assert in_order(f"start_thread py_key {FFI_CALL} c_outer c_inner py_leaf", seen), seen
    assert SCANNED not in seen


def test_stripped_code_without_tables_is_scanned_and_marked(lab):
    library(lab, CALLS, *NO_TABLES, "-s")
    seen = names(dumped(lab, lab.start(THROUGH_C)))
    assert in_order(f"start_thread py_key {FFI_CALL} c_outer py_leaf", seen), seen
    assert seen[seen.index("c_outer") + 1] == SCANNED
    assert seen[seen.index("c_outer") + 2].startswith("libcalls.so+0x")


@on("3.9", "3.14")
def test_a_stack_that_breaks_keeps_its_python_frames_and_says_why(lab):
    library(
        lab,
        """
        #include <stdlib.h>
        void c_outer(void (*callback)(void)) {
            char* other = (char*)calloc(1, 1 << 20) + (1 << 19);
        #ifdef __aarch64__
            __asm__ volatile("mov sp, %0; mov x29, 0; blr %1" : : "r"(other), "r"(callback));
        #else
            __asm__ volatile("mov %0, %%rsp; xor %%ebp, %%ebp; call *%1" : : "r"(other), "a"(callback));
        #endif
        }
        """,
        *NO_TABLES,
    )
    target = lab.start(
        THROUGH_C.replace("ctypes.CFUNCTYPE(None)(py_leaf)", "ctypes.CDLL(None).pause").replace(
            "report_and_block()", "settle(); ready(); block()"
        )
    )
    seen = names(frames_of(lab.dump(target.pid, "-n")))
    assert seen[-5:] == ["py_root", "py_key", "<native stack breaks: no unwind information>", "c_outer", "pause"]
    stacks = lab.record("-n", "-p", target.pid, "-d", 0.1)
    assert f"native frames, shown under a marker: {stacks.holding('c_outer')}\n" in stacks.summary


def test_a_signal_handler_on_its_own_stack_leads_back_to_the_thread(lab):
    library(
        lab,
        """
        #include <signal.h>
        #include <stdlib.h>
        static void handler(int number) { for (volatile long i = 0;; ++i) {} }
        void c_fault(void) {
            sigaltstack(&(stack_t){.ss_sp = malloc(1 << 16), .ss_size = 1 << 16}, 0);
            const struct sigaction action = {.sa_handler = handler, .sa_flags = SA_ONSTACK};
            sigaction(SIGILL, &action, 0), sigaction(SIGTRAP, &action, 0);
            __builtin_trap();
        }
        """,
    )
    target = lab.start("import ctypes\nfault = ctypes.CDLL('./libcalls.so').c_fault\nready()\nfault()")
    stacks = without_unmatched(lab.record("-n", "-p", target.pid, "-d", 0.3))
    assert count(stacks, f"_start <module> {FFI_CALL} c_fault handler") == stacks.holding("handler") > 0
    assert not markers(stacks)


@on("3.8")
def test_a_deep_stack_is_whole(lab):
    target = lab.start("""
        sys.setrecursionlimit(10_000)
        def descend(levels): descend(levels - 1) if levels else (ready(), work())
        descend(3000)
    """)
    stacks = lab.record("-n", "-p", target.pid, "-d", 0.5, "-r", 50)
    assert {list(map(name_of, stack)).count("descend") for stack in stacks} == {3001}
    stacks = without_unmatched(stacks)
    assert {(name_of(stack[0]), list(map(name_of, stack)).count("descend")) for stack in stacks} == {("_start", 3001)}


@pytest.mark.parametrize("link", ["-Wl,--build-id", "-Wl,--build-id=none"])
@pytest.mark.alone
def test_libraries_that_share_an_address_never_share_names(lab, link):
    for name in ("first", "other"):
        library(lab, CALLS.replace("c_burn", f"burn_{name}"), link, name=f"lib{name}.so")
    target = lab.start("""
        import _ctypes, ctypes
        addresses = set()
        def use(name):
            calls = ctypes.CDLL(f"./lib{name}.so")
            addresses.add(ctypes.cast(calls.c_block, ctypes.c_void_p).value)
            end = time.monotonic() + 0.08  # Long enough for the limit on refreshes to let each load be seen.
            while time.monotonic() < end:
                calls["burn_" + name]()
            _ctypes.dlclose(calls._handle)
        def use_first(): use("first")
        def use_other(): use("other")
        use_first(), use_other()
        ready(addresses=len(addresses))
        while True:
            use_first(), use_other()
    """)
    assert target.truth["addresses"] == 1
    stacks = lab.record("-n", "-p", target.pid, "-d", 1)
    for name in ("first", "other"):
        assert count(stacks, f"use_{name} burn_{name}") == stacks.holding(f"burn_{name}") > 0
        assert all(f"(lib{name}.so)" in frame for stack in stacks for frame in stack if f"burn_{name}" in frame)


@pytest.mark.alone
def test_threads_without_python_appear_also_when_they_wake_among_many(lab):
    library(
        lab,
        """
        #define _GNU_SOURCE
        #include <pthread.h>
        #include <unistd.h>
        static void* pool_worker(void* unused) { char byte; if (read(0, &byte, 1)) for (volatile long i = 0;; ++i) {} }
        void start(void) { pthread_t id; pthread_create(&id, 0, pool_worker, 0); pthread_setname_np(id, "pool"); }
        """,
    )
    target = lab.start("""
        import ctypes
        for number in range(40): spawn(f"idle{number}", block)
        ctypes.CDLL("./libcalls.so").start()
        report_and_block()
    """)
    assert "pool_worker" in names(frames_of(lab.dump(target.pid, "-n"), "pool"))
    sampler = lab.record_in_background("-n", "-t", "-p", target.pid, "-d", 1, "--mode", "cpu")
    time.sleep(0.2)
    print(file=target.stdin, flush=True)
    assert sampler.wait() == 0
    stacks = lab.recorded()
    assert stacks.holding("pool_worker") == without_unmatched(stacks).total() > 0
    assert all(stack[0].startswith("pool (thread") for stack in stacks)


@pytest.mark.alone
def test_launched_children_are_named_after_they_have_gone(lab):
    library(lab)
    script = lab.script("""
        import ctypes
        calls = ctypes.CDLL("./libcalls.so")
        def burn():
            for _ in range(2000): calls.c_burn()
        def child(): burn(), os._exit(0)
        os.fork() or child()
        burn(), os.wait(), os.unlink("libcalls.so")
    """)
    stacks = lab.record("-n", "-s", "--", lab.python, script)
    assert 0 < count(stacks, "child burn c_burn") < count(stacks, "burn c_burn")


SYMBOLS = """
    namespace shapes {
    template <class T> inline __attribute__((always_inline)) void inlined(T callback) { callback(); }
    __attribute__((noinline)) static void hidden(void (*callback)()) { inlined(callback); }
    }
    extern "C" void c_outer(void (*callback)()) { shapes::hidden(callback); }
"""


def debuggable_library(lab, *flags):
    """Stripped, and with its debug information in `kept`."""
    library(lab, SYMBOLS, "-g", *flags, compiler="c++")
    run(lab, "objcopy", "--only-keep-debug", "--compress-debug-sections", "libcalls.so", "kept")
    run(lab, "strip", "libcalls.so")


def between(frames):
    """The name and the line of each frame of the library after its first."""
    return [
        (each["function"].split("<")[0], each.get("line")) for each in frames if each.get("module") == "libcalls.so"
    ][1:]


def is_described(frames):
    return [(name.removeprefix("shapes::"), line) for name, line in between(frames)] == [("hidden", 4), ("inlined", 3)]


@pytest.mark.parametrize("link", ["-Wl,--build-id", "-Wl,--build-id=none"])
def test_a_debug_file_is_found_by_its_link_if_it_matches(lab, link):
    debuggable_library(lab, link)
    symbols = run(lab, "nm", "kept")
    run(lab, "objcopy", "--add-gnu-debuglink=kept", "libcalls.so")
    target = lab.start(THROUGH_C)
    frames = dumped(lab, target)
    assert is_described(frames)
    assert "shapes::hidden" in names(frames)

    library(lab, SYMBOLS.replace("hidden", "wrong"), "-g", link, name="kept", compiler="c++")
    start = int(re.search(r"(\w+) t \w*hidden", symbols)[1], 16)
    assert between(dumped(lab, target)) == [(f"libcalls.so+{start:#x}", None)]


@pytest.mark.parametrize("section", [".gnu_debugaltlink", ".zgnu_debugaltlink"])
def test_a_path_in_a_debug_file_is_not_opened(lab, section):
    """The library's one function takes its name from a supplement, which is a FIFO."""
    library(lab)
    os.mkfifo(lab.folder / "fifo")
    whole = struct.pack("<QQ", 1, 1 << 30)
    unit = struct.pack("<HIB", 4, 0, 8) + b"\1" + whole + b"\2" + whole + bytes(5)
    link = bytes(lab.folder / "fifo") + b"\0" + b"\x11" * 20
    sections = {
        ".debug_abbrev": bytes(
            [1, 0x11, 1, 0x11, 1, 0x12, 7, 0, 0, 2, 0x2E, 0, 0x11, 1, 0x12, 7, 3, 0xA1, 0x3E, 0, 0, 0]
        ),
        ".debug_info": struct.pack("<I", len(unit)) + unit,
        section: b"ZLIB" + struct.pack(">Q", len(link)) + zlib.compress(link) if section[1] == "z" else link,
    }
    for name, content in sections.items():
        (lab.folder / "section").write_bytes(content)
        run(lab, "objcopy", f"--add-section={name}=section", "libcalls.so")
    assert "c_inner" in names(dumped(lab, lab.start(THROUGH_C)))


@pytest.mark.parametrize(("section", "flags"), [(".zdebug_info", "readonly"), (".zdebug_line", "readonly,code")])
def test_a_section_that_claims_to_be_huge_is_not_unpacked(lab, section, flags):
    library(lab)
    (lab.folder / "section").write_bytes(b"ZLIB" + struct.pack(">Q", 3 << 30) + zlib.compress(bytes(100)))
    run(lab, "objcopy", f"--add-section={section}=section", f"--set-section-flags={section}={flags}", "libcalls.so")
    seen = names(dumped(lab, lab.start(THROUGH_C)))
    assert ("c_outer" in seen, "c_inner" in seen) == (True, False)


def test_mini_debug_info_names_functions(lab):
    debuggable_library(lab)
    run(lab, "objcopy", "--strip-debug", "kept")
    run(lab, "xz", "kept")
    run(lab, "objcopy", "--add-section", ".gnu_debugdata=kept.xz", "libcalls.so")
    assert between(dumped(lab, lab.start(THROUGH_C))) == [("shapes::hidden", None)]


@needs_root
def test_a_debug_file_is_found_by_build_id_in_the_targets_own_root(lab):
    debuggable_library(lab)
    identity = build_id(lab, "kept")
    folder = f"/usr/lib/debug/.build-id/{identity[:2]}"
    steps = f'mount -t tmpfs none /usr/lib/debug; mkdir -p {folder}; cp kept {folder}/{identity[2:]}.debug; exec "$@"'
    assert is_described(dumped(lab, lab.start(THROUGH_C, ["unshare", "-m", "sh", "-ec", steps, "sh", lab.python])))


def test_debuginfod_is_asked_only_on_request(lab, monkeypatch):
    debuggable_library(lab)
    served = lab.folder / "buildid" / build_id(lab, "kept") / "debuginfo"
    served.parent.mkdir(parents=True)
    shutil.copy(lab.folder / "kept", served)
    target = lab.start(THROUGH_C)
    monkeypatch.delenv("DEBUGINFOD_URLS", raising=False)
    assert "DEBUGINFOD_URLS" in lab.run("dump", "-n", "--debuginfod", "-p", target.pid, exits=2)[1]

    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=lab.folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("DEBUGINFOD_URLS", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("DEBUGINFOD_CACHE_PATH", str(lab.folder / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        assert not is_described(dumped(lab, target))
        assert not (lab.folder / "cache").exists()
        assert is_described(dumped(lab, target, "--debuginfod"))
        server.shutdown()


@needs_root
@on("debian")
def test_without_privileges_a_replaced_library_is_read_from_memory(lab):
    powerless = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
    library(lab)
    target = lab.start(THROUGH_C, [*powerless, lab.python])
    assert in_order("py_key c_outer c_inner py_leaf", names(dumped(lab, target, under=powerless)))

    os.unlink(lab.folder / "libcalls.so")
    library(lab, CALLS.replace("c_inner", "c_wrong").replace("100000", "5"))
    seen = names(dumped(lab, target, under=powerless))
    assert in_order("start_thread py_key c_outer py_leaf", seen)
    assert seen[seen.index("c_outer") + 1].startswith("libcalls.so+0x")


def start_job(lab, job, **env):
    python = scientific_python()
    if job == "cython":
        (lab.folder / "compiled.pyx").write_text(
            "cdef long fib(long n): return n if n < 2 else fib(n - 1) + fib(n - 2)\n"
            "def descend(levels, leaf): return fib(18) and (descend(levels - 1, leaf) if levels else leaf(300))\n"
        )
        run(lab, python, "-m", "cython", "-3", "compiled.pyx")
        include = python.parents[1] / "include/python3.12"
        run(lab, "cc", "-O1", "-shared", "-fPIC", f"-I{include}", "compiled.c", "-o", "compiled.so")
    return lab.start("native_jobs.py", [python], JOB=job, PYTHONPATH=f"{PROGRAMS}:{lab.folder}", **env)


@pytest.mark.parametrize("job", ["numpy", "numpy without BLAS", "cython", "ctypes"])
def test_stacks_equal_those_of_libdw(lab, job):
    """OpenBLAS's kernels have no tables. There libdw gives up or skips frames, and ours must reach the first."""
    total = int(os.environ.get("PYSTACK_COMPARED_STACKS", 1000))
    target = start_job(lab, job.split()[0], OPENBLAS_NUM_THREADS="1", WITHOUT_BLAS="yes" * ("BLAS" in job))
    words = run(lab, BUILD / "compare_unwinders", str(target.pid), str(total)).split()
    outcomes = dict(zip(words[::2], map(int, words[1::2]), strict=True))
    print(job, outcomes)
    assert outcomes["different"] <= total / 1000
    assert outcomes["equal"] >= total * (0.4 if job == "numpy" else 0.98)


@pytest.mark.alone
def test_samples_of_numpy_reach_the_first_frame(lab):
    target = start_job(lab, "numpy", OPENBLAS_NUM_THREADS="2")
    stacks = lab.record("-n", "-p", target.pid, "-d", os.environ.get("PYSTACK_NUMPY_SECONDS", 1.5))
    stacks = without_unmatched(stacks)
    whole = count(stacks, "_start main") + count(stacks, "start_thread blas_thread_server")
    print(f"{whole} of {stacks.total()} samples are whole")
    assert whole >= 0.99 * stacks.total() > 0
    # A dead return address under a kernel's large frame would give it some other caller.
    callers = [stack[-3] for stack in stacks if "gemm_kernel" in stack[-1] and stack[-2] == SCANNED]
    assert all("openblas" in caller for caller in callers)


@pytest.mark.parametrize(("version", "writer"), [("3.10", "kernel"), ("3.14", "kernel"), ("debian", "gdb")])
def test_a_core_has_the_frames_of_the_process(lab, writer):
    library(lab)
    target = lab.start("""
        import ctypes, jits
        compiled, callback = jits.emit(jits.WITHOUT), ctypes.CFUNCTYPE(None)(block)
        jits.to_libgcc("libgcc_s.so.1")
        spawn("worker", ctypes.CDLL("./libcalls.so").c_outer, ctypes.CFUNCTYPE(None)(lambda: compiled(callback)))
        report_and_block()
    """)
    live = dumped(lab, target)
    assert [frame["kind"] for frame in live].count("jit") == 1
    core = cores.gcore(lab, target.pid) if writer == "gdb" else cores.abort(lab, target)
    assert frames_of(cores.dump(lab, core, "--native")) == live


@pytest.mark.parametrize(
    ("body", "innermost"),
    [
        ("*(volatile int*)0 = 1;", ["c_crash"]),
        ("void (*volatile nowhere)(void) = 0; nowhere();", ["c_crash", SCANNED, "<unknown code>"]),
        ("volatile char room[1000]; room[0] = 1; c_crash(); room[1] = 1;", ["c_crash"] * 3),
    ],
)
def test_a_core_shows_where_c_code_crashed(lab, body, innermost):
    library(lab, f"void c_crash(void) {{ {body} }}")
    target = lab.start("import ctypes; ready(); input(); ctypes.CDLL('./libcalls.so').c_crash()")
    cores.allow_core(target.pid)
    print(file=target.stdin, flush=True)
    seen = names(frames_of(cores.dump(lab, cores.left_core(lab, target), "-n"), "MainThread"))
    assert in_order(f"_start <module> {FFI_CALL} c_crash", seen)
    assert seen[-len(innermost) :] == innermost


@pytest.mark.parametrize("flag", ["--nonblocking", "--blocking"])
def test_a_dump_keeps_locals_and_waits(lab, flag):
    target = lab.start("""
        lock = threading.Lock()
        def holder(amount):
            with lock: spawn("waiter", lock.acquire), settle(), ready(), work()
        holder(250)
    """)
    main, waiter = lab.dump(target.pid, "-n", "--locals", flag)["threads"]
    assert [frame["locals"] for frame in main["frames"] if frame["function"] == "holder"] == [{"amount": "250"}]
    assert (main["state"], main["frames"][0]["function"]) == ("running", "_start")
    assert waiter["state"] == "blocked"
    assert "--native or --tasks" in lab.run("-n", "--tasks", "-p", target.pid, exits=2)[1]
    assert "start_thread" in names(waiter["frames"])
