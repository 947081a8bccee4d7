"""A CPython that is newer than every schema."""

import json

import harness
import pytest
from harness import BUILD, assert_same_stacks, name_of, on
from interpreters import MINORS

AS_NEWER = """
    import ctypes
    runtime = ctypes.addressof(ctypes.c_char.in_dll(ctypes.pythonapi, "_PyRuntime"))
    table = (ctypes.c_uint64 * 111).from_address(runtime)
    table[1] = 0x036300A1
    {}
    spawn("worker", block)
    report_and_block()
"""


@pytest.fixture
def older(monkeypatch):
    """The program as it would be without the newest schema."""
    monkeypatch.setattr(harness, "SAMPLER", BUILD / "older_sampler")


@on(MINORS[-1])
@pytest.mark.usefixtures("older")
def test_a_real_newer_release_has_its_own_stacks_and_a_warning(lab):
    target = lab.start("shapes.py")
    process = lab.dump(target.pid)
    assert_same_stacks(process, target.truth)
    warning = f"CPython {target.truth['version']} is newer than this pystack-sample"
    assert [warning in one for one in process["warnings"]] == [True]
    recorded = lab.record("--pid", target.pid, "-d", 0.2, "-o", "out.html", "--tag", "callee", "--tag", "opcode")
    for thread in target.truth["threads"].values():
        assert tuple(f"{function} ({file}:{line})" for function, file, line in thread["frames"]) in recorded
    assert warning in recorded.summary
    assert warning in lab.run("report", "out.html")[0]


@on(MINORS[-1])
@pytest.mark.usefixtures("older")
def test_a_newer_release_is_followed_from_its_start_while_it_runs(lab):
    script = lab.script("def inner(): work(0.5)\ndef outer(): inner()\nouter()")
    stack, _ = lab.record("-F", "--hide-imports", "--", lab.python, script).most_common(1)[0]
    assert list(map(name_of, stack)) == ["<module>", "outer", "inner", "work"]


@on(MINORS[-1])
@pytest.mark.usefixtures("older")
def test_no_lock_is_inferred_from_bytecode_that_is_not_known(lab):
    target = lab.start("""
        lock = threading.Lock()
        def hold():
            with lock: block()
        spawn("holder", hold); settle(); spawn("waiter", hold)
        report_when_settled()
    """)
    assert [thread["waits_for"]["held_by"] for thread in lab.dump(target.pid)["threads"]] == [None] * 3


@on("3.15")
@pytest.mark.parametrize("change", ["", "table[31:] = [4096, 4104] + table[31:-2]; table[62:] = [7] + table[62:-1]"])
def test_a_pre_release_of_a_later_version_is_read_even_if_its_table_has_grown(lab, change):
    target = lab.start(AS_NEWER.format(change))
    (process,) = json.loads(lab.run("dump", "--json", "--pid", target.pid)[0])["processes"]
    assert_same_stacks(process, target.truth)
    assert process["python"] == "3.99.0a1"
    assert "is newer than" in process["warnings"][0]


@on("3.15")
@pytest.mark.parametrize("entry", [13, 25, 41, 42, 48, 51, 59], ids=str)
def test_a_later_version_whose_offsets_mislead_is_refused(lab, entry):
    """`sysdict`, a thread's `interp`, a frame's `executable` and `instr_ptr`, two names of code, and `ob_type`."""
    target = lab.start(AS_NEWER.format(f"table[{entry}] += 1001"))
    assert "CPython 3.99.0a1, whose layout is unknown" in lab.run("dump", "--pid", target.pid, exits=5)[1]
