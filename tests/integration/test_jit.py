"""JIT code: each way to announce it, and real JITs."""

import shlex
import subprocess
from pathlib import Path

import pytest
from harness import ON_AARCH64, PROGRAMS, needs_root, on
from native_lab import (
    CALLS,
    FFI_CALL,
    SCANNED,
    UNMATCHED,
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

THROUGH_JIT = """
    import ctypes, jits
    compiled = jits.emit(jits.{code})
    {announce}
    def py_leaf(): block()
    def py_caller(): compiled(ctypes.CFUNCTYPE(None)(py_leaf))
    spawn("worker", py_caller)
    report_and_block()
"""
HOT_LOOP = """
    def add(a, b): return a + b
    def loop(rounds):
        total = 0
        for number in range(rounds):
            total = add(total, number) & 1023
    def main(): loop(100_000), ready(), loop(int(os.environ.get("ROUNDS", 1e12)))
    main()
"""


@pytest.fixture(autouse=True)
def without_leftovers(lab):
    yield
    for process in lab.processes:
        Path(f"/tmp/perf-{process.pid}.map").unlink(missing_ok=True)
        Path(f"/tmp/jit-{process.pid}.dump").unlink(missing_ok=True)


def jit_part(lab, code, announce="", **options):
    """The names of the JIT frames, and the markers."""
    frames = dumped(lab, lab.start(THROUGH_JIT.format(code=code, announce=announce), **options))
    trampoline = "ffi_call_SYSV" if ON_AARCH64 else "ffi_call_unix64"
    assert in_order(f"start_thread py_caller {FFI_CALL} {trampoline} py_leaf", names(frames)), names(frames)
    return names(frame for frame in frames if frame["kind"] in ("jit", "marker"))


def test_code_that_nobody_announces_is_unwound_too(lab):
    assert jit_part(lab, "WITH_FRAME_POINTER") == ["unnamed"]
    assert jit_part(lab, "WITHOUT") == [SCANNED, "unnamed"]


@pytest.mark.parametrize(("version", "libgcc"), [("debian", "libgcc_s.so.1"), ("3.14", "as is"), ("3.14", "stripped")])
def test_a_table_given_to_libgcc_is_used(lab, libgcc):
    """Debian's libgcc is stripped and keeps lists; conda-forge's has symbols and keeps a tree."""
    path = lab.python.parents[1] / "lib/libgcc_s.so.1" if lab.version != "debian" else libgcc
    if libgcc == "stripped":
        subprocess.run(["strip", path, "-o", path := lab.folder / "libgcc_s.so.1"], check=True)
    frames = dumped(lab, lab.start(THROUGH_JIT.format(code="WITHOUT", announce=f"jits.to_libgcc('{path}')")))
    assert frames[0]["function"].startswith("thread_start" if ON_AARCH64 else "clone")
    (name,) = names(frame for frame in frames if frame["kind"] in ("jit", "marker"))
    assert name.startswith("[jit]+0x")


@needs_root
@pytest.mark.parametrize("change", ["os.chown(path, 4242, 4242)", "os.utime(path, (0, time.time() - 600))"])
def test_a_perf_map_of_another_user_or_an_earlier_process_is_ignored(lab, change):
    announce = f"jits.to_perf_map('stale'); path = f'/tmp/perf-{{os.getpid()}}.map'; {change}"
    assert jit_part(lab, "WITH_FRAME_POINTER", announce) == ["unnamed"]


@needs_root
def test_a_perf_map_is_found_in_a_container(lab):
    # The container gets a /tmp of its own. The checkout, the interpreter and the script may lie in ours, which stays
    # within reach as the working folder.
    needed = [path.resolve() for path in (PROGRAMS, lab.python, lab.folder)]
    steps = ["cd /tmp", "mount -t tmpfs none /tmp"]
    for name in {shlex.quote(path.parts[2]) for path in needed if path.is_relative_to("/tmp")}:
        steps += [f"mkdir /tmp/{name}", f"mount --no-canonicalize --rbind ./{name} /tmp/{name}"]
    script = " && ".join([*steps, "cd /", 'exec "$@"'])
    command = ["unshare", "-pfm", "--mount-proc", "--kill-child", "sh", "-c", script, "sh", lab.python]
    outer = lab.start(THROUGH_JIT.format(code="WITH_FRAME_POINTER", announce="jits.to_perf_map('a query')"), command)
    pid = Path(f"/proc/{outer.pid}/task/{outer.pid}/children").read_text().strip()
    assert {"kind": "jit", "function": "a query", "module": "[jit]"}.items() <= next(
        frame for frame in frames_of(lab.dump(pid, "-n")) if frame["kind"] == "jit"
    ).items()


@pytest.mark.parametrize("way", ["perf_map", "jitdump", "gdb"])
@pytest.mark.alone
def test_code_that_is_replaced_gets_its_new_name(lab, way):
    library(lab, CALLS + "long __jit_debug_descriptor[3];")
    target = lab.start(f"""
        import ctypes, jits
        burn = ctypes.CDLL("./libcalls.so").c_burn
        def use(name):
            compiled = jits.emit(jits.WITHOUT)
            jits.to_{way}(name)
            for _ in range(200): compiled(burn)
        def use_first(): use("first")
        def use_other(): use("other")
        use_first(), ready()
        while True:
            use_first(), use_other()
    """)
    stacks = lab.record("-n", "-p", target.pid, "-d", 0.7)
    for name in ("first", "other"):
        assert count(stacks, f"_start use_{name} {FFI_CALL} {name}") == stacks.holding(name) > 0, dict(stacks)
    assert stacks.holding("first") + stacks.holding("other") >= stacks.holding("c_burn")
    assert markers(stacks) - {UNMATCHED} == ({SCANNED} if way == "perf_map" else set())


@on("3.13", "3.14", "3.15")
@pytest.mark.alone
def test_the_lines_of_cpythons_own_jit_are_marked(lab):
    stacks = without_unmatched(lab.record("-n", "-p", lab.start(HOT_LOOP, PYTHON_JIT="1").pid, "-d", 0.4))
    assert count(stacks, "_start main loop") >= stacks.total() - stacks.holding("ready")
    compiled = [stack for stack in stacks if any(frame.endswith("([jit])") for frame in stack)]
    assert sum(stacks[stack] for stack in compiled) > stacks.total() / 2
    assert all("<JIT: approximate line>" in stack for stack in compiled)
    assert (stacks.holding("py::jit:executor") > 0) == (lab.version == "3.15") == (SCANNED not in markers(stacks))


@pytest.mark.parametrize(("version", "mode"), [("3.12", "perf"), ("3.14", "perf"), ("3.14", "perf_jit")])
def test_cpythons_stubs_for_perf_are_named_plumbing(lab, mode):
    """CPython writes its jitdump only when it ends, and the names are still found."""
    command = ["--", lab.python, "-X", mode, lab.script(HOT_LOOP)]
    out, _ = lab.run("--native-all", "-o", "out.folded", *command, env={"ROUNDS": "3000000"})
    pid = out.split(":")[1].strip(" }\n")
    for path in (f"/tmp/perf-{pid}.map", f"/tmp/jit-{pid}.dump"):
        Path(path).unlink(missing_ok=True)
    looping = [
        stack for stack in without_unmatched(lab.recorded()) if any(frame.startswith("loop (") for frame in stack)
    ]
    assert looping
    for stack in looping:
        assert in_order("_start py::main main py::loop loop", (frame.split(" (")[0].split(":/")[0] for frame in stack))

    stacks = lab.record("-n", "-p", lab.start(HOT_LOOP, [lab.python, "-X", mode]).pid, "-d", 0.2)
    assert count(stacks, "_start main loop") > 0
    assert not any("[jit]" in frame for stack in stacks for frame in stack if stack[-1] != frame)


@pytest.mark.alone
def test_a_numba_function_shows_under_its_caller(lab):
    source = """
        import numba
        @numba.njit
        def collatz_steps(limit):
            steps = 0
            for n in range(1, limit):
                while n != 1:
                    n = n // 2 if n % 2 == 0 else 3 * n + 1
                    steps += 1
            return steps
        def simulate():
            while True: collatz_steps(200_000)
        collatz_steps(2), ready(), simulate()
    """
    target = lab.start(source, [scientific_python()], OPENBLAS_NUM_THREADS="1")
    stacks = lab.record("-n", "-p", target.pid, "-d", 1)
    assert (
        count(stacks, "_start simulate cpython::__main__::collatz_steps __main__::collatz_steps")
        >= 0.9 * stacks.total()
        > 0
    )
    assert markers(stacks) <= {SCANNED, UNMATCHED}  # LLVM gives no table to a function that cannot throw.
