"""Native frames, against the unwinder of the system."""

import json
import shutil
from itertools import dropwhile
from pathlib import Path

from harness import Stacks, name_of, named, on
from wine_lab import USUAL

CHAIN = """
    import ctypes
    chain = ctypes.CDLL(sys.argv[1])
    def inner(_): chain.through_jit(5000)
    def outer(): sorted([1], key=inner)
    spawn("chained", outer)
    while not ctypes.c_int.in_dll(chain, "has_truth").value:
        time.sleep(0.01)
    time.sleep(0.2)
    ready(frames=(ctypes.c_char * 65536).in_dll(chain, "truth").value.decode().splitlines())
    block()
"""


@on("3.8", *USUAL)
def test_the_frames_are_those_that_the_system_finds(lab):
    target = lab.start(CHAIN, lab.library("chain.c"))
    # Wine goes on past the thread's first frame, into its arguments.
    truth = list(dropwhile(lambda frame: frame[0] != "ntdll.dll", map(str.split, reversed(target.truth["frames"]))))
    frames = named(lab.dump(target.id, "--native-all")["threads"], "chained")["frames"]
    assert not [frame for frame in frames if frame["kind"] == "marker"]

    native = [frame for frame in frames if frame["kind"] != "python"]
    names = [frame["function"] for frame in native]
    assert names[0] == "RtlUserThreadStart"
    assert names[-1] == "NtDelayExecution"
    assert names.index("last") + 1 == len(truth) > 15
    for frame, (module, start) in zip(native, truth, strict=False):
        assert frame["module"].lower() == module.lower()
        if "+0x" in frame["function"] and module != "[jit]":
            assert frame["function"].endswith(f"+{start}")

    frames = named(lab.dump(target.id, "--native")["threads"], "chained")["frames"]
    known = ["outer", "inner", "through_jit", "JIT", "dynamic", "large", "last"]
    shown = ["JIT" if frame["kind"] == "jit" else frame["function"] for frame in frames]
    assert [name for name in shown if name in known] == known


@on(*USUAL)
def test_a_pdb_names_what_is_not_exported(lab):
    # The installer writes its prefix into the PDB as into a text, which ruins it. The package has it whole.
    (record,) = lab.python.parent.glob("conda-meta/python-3*.json")
    package = Path(json.loads(record.read_text())["extracted_package_dir"])
    pdb = lab.python.with_name(f"python{lab.version.replace('.', '')}.pdb")
    pdb.unlink()
    shutil.copy(package / pdb.name, pdb)

    target = lab.start("spawn('sorter', lambda: sorted([1], key=block)); report_and_block()")
    frames = named(lab.dump(target.id, "--native-all")["threads"], "sorter")["frames"]
    known = ["thread_run", "builtin_sorted", "list_sort_impl", "block", "time_sleep"]
    assert [frame["function"] for frame in frames if frame["function"] in known] == known
    assert not [frame for frame in frames if frame["function"].startswith("python3")]


@on(*USUAL)
def test_a_running_thread_unwinds_from_any_instruction(lab):
    target = lab.start("""
        import decimal, re
        def job():
            while True:
                json.loads(json.dumps({str(number): [number, number / 3] for number in range(50)}))
                sorted(re.findall(r"\\d+", str(decimal.Decimal(1) / 7 * 10**20)), key=lambda text: int(text))
        ready()
        job()
    """)
    stacks = Stacks()
    for _ in range(20):
        stacks.update(lab.record("--pid", target.id, "--native-all", "-d", 3, "-r", 500))
        if len(stacks) > 20:
            break
    assert len(stacks) > 20
    for stack in stacks:
        assert name_of(stack[0]) == "RtlUserThreadStart", stack
        assert not [frame for frame in stack if frame.startswith(("<native", "<found", "<unknown"))], stack
    assert stacks.holding("job")
