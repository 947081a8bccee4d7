"""What we cannot read is named, with the remedy."""

import shutil

import interpreters
import pytest
from harness import SAMPLER, assert_same_stacks, needs_root, on

AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
WITHOUT_PTRACE = ["setpriv", "--bounding-set=-sys_ptrace"]


@pytest.mark.parametrize(("python", "name"), [("2.7", "Python 2"), ("3.7", "CPython 3.7 or older"), ("pypy3", "PyPy")])
def test_other_pythons(lab, python, name):
    program = shutil.which(python) if python == "pypy3" else interpreters.python(python)
    command = [program, "-uc", "import sys, time; print(1); time.sleep(float(sys.argv[1]))"]
    target = lab.spawn(*command, 60)
    target.stdout.readline()
    assert f"runs {name}. pystack-sample reads" in lab.run("dump", "--pid", target.pid, exits=5)[1]
    assert f"runs {name}" in lab.run("--", *command, 0.3, exits=125)[1]


def test_a_32_bit_program(lab):
    source = 'void _start(void) { for (;;) __asm__ volatile("int $0x80" : : "a"(29)); }'  # pause()
    target = lab.spawn(lab.compile(source, "old", "-m32", "-nostdlib", "-static"))
    assert "a 32-bit program" in lab.run("dump", "--pid", target.pid, exits=5)[1]


@on("3.14")
def test_a_pre_release(lab):
    target = lab.start("""
        import ctypes
        runtime = ctypes.addressof(ctypes.c_char.in_dll(ctypes.pythonapi, "_PyRuntime"))
        ctypes.c_uint64.from_address(runtime + 8).value = 0x030E00B2
        ready()
        block()
    """)
    assert "3.14.0b2, a pre-release" in lab.run("dump", "--pid", target.pid, exits=5)[1]


@on("3.12")
def test_a_pre_release_without_a_table(lab):
    target = lab.start("sys.hexversion = 0x030C00C1; ready(); block()")
    assert "3.12.0rc1, a pre-release" in lab.run("dump", "--pid", target.pid, exits=5)[1]


def test_a_shell_s_python_descendants_are_named(lab):
    target = lab.start("ready(); block()", command=["sh", "-c", f"sh -c '{lab.python} $0; :' $0; :"])
    child = target.truth["pid"]
    assert f"Its descendant {child} is: try --pid {child}, or" in lab.run("dump", "--pid", target.pid, exits=5)[1]
    assert "or add --subprocesses" in lab.run("--pid", target.pid, exits=5)[1]
    assert lab.record("--pid", target.pid, "-s", "-d", "0.2").holding("block")
    other = lab.spawn("sleep", 60).pid
    assert "Nor is any of its descendants" in lab.run("dump", "--pid", other, exits=5)[1]
    lab.run("--pid", other, "-s", "-d", "0.1", exits=5)


@needs_root
def test_root_without_the_capability_is_not_told_to_use_sudo(lab):
    target = lab.start("os.setuid(65534); ready(); block()")
    _, err = lab.run("dump", "--pid", target.pid, exits=4, under=WITHOUT_PTRACE)
    assert all(words in err for words in ("user 65534", "CAP_SYS_PTRACE", "Docker", "Kubernetes"))
    assert "sudo" not in err
    assert (
        "capabilities that we do not"
        in lab.run("-p", lab.start("ready(); block()").pid, exits=4, under=WITHOUT_PTRACE)[1]
    )


@needs_root
@pytest.mark.parametrize(
    ("change", "cause"),
    [("pass", "belongs to user 0"), ("os.setgid(65534); os.setuid(65534)", "not dumpable")],
)
def test_an_ordinary_user(lab, change, cause):
    target = lab.start(f"{change}; ready(); block()")
    with SAMPLER.open() as program:  # That user may not be able to reach the build folder.
        number = program.fileno()
        sampler = lab.spawn(*AS_NOBODY, f"/proc/self/fd/{number}", "dump", "--pid", target.pid, pass_fds=[number])
    err = sampler.communicate()[1]
    assert sampler.returncode == 4
    assert cause in err
    assert "sudo" in err


@pytest.mark.parametrize("error", ["ENOSYS", "EPERM"])
def test_a_sandbox_without_process_vm_readv(lab, error):
    sandbox = ["strace", "-f", "-o", "/dev/null", "-e", f"inject=process_vm_readv:error={error}"]
    target = lab.start("shapes.py")
    assert_same_stacks(lab.dump(target.pid, under=sandbox), target.truth)
    sampler = lab.spawn(
        *sandbox, SAMPLER, "-v", "-o", "out.folded", "-r", 100, "--", lab.python, lab.script("work(0.3)")
    )
    assert sampler.wait(30) == 0
    assert lab.recorded().holding("work")
