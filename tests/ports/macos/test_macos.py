"""The Mach-O reader on conda-forge's CPythons for macOS, against LLVM's tools; and the unwinder on running code."""

import itertools
import os
import re
import subprocess
from collections import Counter
from pathlib import Path

import macos
import pytest

HERE = Path(__file__).parent
LAB = Path(os.environ.get("PYSTACK_BUILD") or HERE.parents[2] / "build") / "macho_lab"
CPUS = list(macos.PLATFORMS)
PROGRAM_START = 1 << 32
EXPORTS = ["_PyRuntime", "Py_GetVersion", "_PyEval_EvalFrameDefault", "PyCode_Type", "Py_GetVersio", "malloc"]

on_each_cpu = pytest.mark.parametrize("cpu", CPUS)


def output(*command, stdin=""):
    return subprocess.check_output(list(map(str, command)), input=stdin, text=True, timeout=300)


def llvm(tool, *arguments):
    return output(f"llvm-{tool}-14", *arguments)


def program(name, cpu):
    return macos.python_home(name, cpu) / f"bin/python{name}"


def look(cpu, file):
    return dict(map(str.split, output(LAB, cpu, file, "look", *EXPORTS).splitlines()))


def symbols(file, *options):
    found = re.findall(r"^0*(\w+) \w _?(.*)", llvm("nm", "--defined-only", *options, file), re.M)
    return [(int(address, 16), name) for address, name in found]


def check_runtime(cpu, file, version):
    seen = look(cpu, file)
    exported = {name: address for address, name in symbols(file, "--extern-only")}
    assert exported["_PyRuntime"]
    assert {name: int(seen[name], 16) for name in EXPORTS} == {name: exported.get(name, 0) for name in EXPORTS}
    assert seen["section"] == seen["_PyRuntime"]
    # From 3.13 on, the file itself holds the table of offsets.
    has_table = int(version.split(".")[1].removesuffix("t")) >= 13
    assert re.sub(r"\.\d+(t?)$", r"\1", seen["version"]) == (version if has_table else "none")
    return seen


@on_each_cpu
@pytest.mark.parametrize("version", [*macos.MINORS, "3.14t"])
def test_the_runtime_of_a_program_is_found(version, cpu):
    assert check_runtime(cpu, program(version, cpu), version)["program"] == "true"


@on_each_cpu
def test_a_universal_framework_reads_as_its_slice(tmp_path, cpu):
    slices = {each: macos.python_home("3.13", each) / "lib/libpython3.13.dylib" for each in CPUS}
    framework = tmp_path / "Python"
    llvm("lipo", "-create", *slices.values(), "-output", framework)
    seen = look(cpu, framework)
    assert seen == check_runtime(cpu, slices[cpu], "3.13")
    assert seen["program"] == "false"


@on_each_cpu
def test_functions_have_their_own_names_or_none(tmp_path, cpu):
    whole, stripped = program("3.14", cpu), tmp_path / "stripped"
    llvm("strip", "-x", whole, "-o", stripped)
    starts = re.findall(r"^0*([0-9a-f]+)$", llvm("objdump", "--macho", "--function-starts", whole), re.M)
    assert len(starts) > 3000
    for file in (whole, stripped):
        found = [line.split(" ") for line in output(LAB, cpu, file, "functions").splitlines()]
        assert [start for start, _ in found] == starts
        known = set(symbols(file))
        named = {address for address, _ in known}
        for start, name in found:
            assert (int(start, 16), name) in known if name else int(start, 16) not in named
    assert {bool(name) for _, name in found} == {True, False}


# What an instruction makes of the frame record: Linked, Pushed or Absent.
EFFECTS = {
    "aarch64": [(r"(add|mov) x29, sp", "A", "L"), (r"ldp x29, x30", "L", "A")],
    "x86_64": [(r"pushq %rbp", "A", "P"), (r"movq %rsp, %rbp", "P", "L"), (r"popq %rbp", "L", "A")],
}
BRANCH = re.compile(r"(b|b\.\w+|cbn?z|tbn?z|j\w+) (?:\w+, )?(?:#\w+, )?0x(\w+)")
ENDS = re.compile(r"(b|br|brk|udf|retq?|jmpq?|ud2)\b")
SWITCH = re.compile(r"br |jmpq \*")


def follow(code, cpu):
    """The state at each instruction that the function's branches reach, by a walk forwards from its start."""
    following = dict(zip(code, list(code)[1:], strict=False))
    states, pending, switches = {}, [(next(iter(code)), "A")], False
    while pending:
        address, state = pending.pop()
        if address in code and address not in states:
            states[address], text = state, code[address]
            state = next((to for what, at, to in EFFECTS[cpu] if at == state and re.match(what, text)), state)
            if branch := BRANCH.match(text):
                pending.append((int(branch[2], 16), state))
            # A call may never return, so what follows it is tried last.
            if not ENDS.match(text):
                pending.insert(0 if re.match(r"bl |call", text) else len(pending), (following.get(address), state))
            switches |= state == "L" and bool(SWITCH.match(text))
        if not pending and switches:
            # The cases of a `switch` are what nothing else leads to.
            switches = False
            pending = [(at, "L") for at in reversed(code) if at not in states and "nop" not in code[at]]
    return states


@on_each_cpu
def test_the_frame_record_is_judged_right_at_every_instruction(cpu):
    file = program("3.14", cpu)
    truth, texts = {}, {}
    # Tables of jumps lie among the code, and only look like instructions.
    tables = re.findall(r"^0x(\w+) +(\d+)", llvm("objdump", "--macho", "--data-in-code", file), re.M)
    data = {PROGRAM_START + int(start, 16) + index for start, size in tables for index in range(int(size))}
    for function in llvm("objdump", "-d", "--no-show-raw-insn", "--section=__text", file).split("\n\n"):
        code = {int(at, 16): " ".join(text.split()) for at, text in re.findall(r"^ *(\w+):\s+(.+)", function, re.M)}
        code = dict(itertools.takewhile(lambda item: item[0] not in data, code.items()))
        if code and function.splitlines()[0].endswith(">:"):
            truth |= follow(code, cpu)
            texts |= code
    judged = output(LAB, cpu, file, "records", stdin="\n".join(f"{address:x}" for address in truth))
    pairs = dict(zip(truth, zip(truth.values(), judged, strict=True), strict=True))
    wrong = [(hex(at), texts[at], pair) for at, pair in pairs.items() if pair[1] not in (pair[0], "U")]
    counts = Counter(judged)
    print(f"{cpu}: {len(truth)} instructions, {len(wrong)} wrong, {counts['U']} left open")
    assert wrong[:20] == []
    assert counts["L"] > 300_000 and counts["A"] > 10_000
    assert counts["U"] < len(truth) * 0.05


# Without the name of dyld, only the null return address ends the stack.
@pytest.mark.parametrize(("level", "path"), [("-O0", "/any"), ("-O2", "/usr/lib/dyld"), ("-Os", "/usr/lib/dyld")])
def test_running_code_is_unwound_right_at_every_instruction(tmp_path, level, path):
    library = tmp_path / "shapes.dylib"
    options = ["-shared", "-g", "-fno-sanitize=undefined", "-fno-stack-protector", "-fno-stack-check"]
    options += ["-fno-omit-frame-pointer", "-target", "x86_64-macos.13.0"]
    output(macos.zig(), "cc", level, *options, HERE / "shapes.c", "-o", library)
    names = sorted(symbols(library))
    steps = [
        list(map(str.split, line.split("|")))
        for line in output(LAB, "x86_64", library, "run", "start", path).splitlines()
    ]
    for truth, found, (verdict,), functions in steps:
        assert found == truth
        # These two build their frames on some ways only, so the caller may need a scan.
        assert verdict == "sure" or functions[-1] in ("recurses", "leaves_early")
        assert functions == [max(each for each in names if each[0] <= int(pc, 16))[1] for pc in truth]
    assert {step[3][-1] for step in steps} >= {"leaf", "passes_on", "leaves_early", "grows", "aligns", "through"}
    assert max(len(step[0]) for step in steps) >= 5
