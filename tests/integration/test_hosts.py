"""CPython is found whatever program holds it, and whatever has become of the files."""

import shutil
import subprocess
from pathlib import Path

import interpreters
import pytest
from harness import PROGRAMS, assert_same_stacks, on, wait_for_state

MAIN = "int Py_BytesMain(int, char**);\nint main(int count, char** words) { return Py_BytesMain(count, words); }\n"
ONE_THREAD = "spawn('worker', block); report_and_block()"


def copy_libpython(lab):
    (library,) = lab.python.parents[1].glob(f"lib/libpython{lab.version}.so.1.0")
    return Path(shutil.copy(library, lab.folder))


def assert_is_read(lab, host, source=ONE_THREAD, then=lambda: None):
    target = lab.start(source, command=[host], PYTHONHOME=str(lab.python.parents[1]))
    then()
    assert_same_stacks(lab.dump(target.pid), target.truth)


@on("3.8", "3.10", "3.12", "3.14")
def test_a_stripped_host_of_libpython(lab):
    assert_is_read(lab, lab.compile(MAIN, "service", copy_libpython(lab), "-s", "-Wl,-rpath,$ORIGIN"))


@on("3.9", "3.14")
def test_a_runtime_that_a_copy_relocation_has_moved(lab):
    source = MAIN + "extern char _PyRuntime[];\nchar* where(void) { return _PyRuntime; }\n"
    host = lab.compile(source, "service", copy_libpython(lab), "-no-pie", "-fno-pic", "-Wl,-rpath,$ORIGIN")
    assert "R_X86_64_COPY" in subprocess.check_output(["readelf", "-r", host], text=True)
    assert_is_read(lab, host)


@on("3.9", "3.13")
def test_a_renamed_libpython_that_is_loaded_late(lab):
    copy_libpython(lab).rename(lab.folder / "engine.bin")
    source = """
        #include <dlfcn.h>
        #include <unistd.h>
        int main(int count, char** words) {
          usleep(200000);
          int (*run)(int, char**) = dlsym(dlopen("./engine.bin", RTLD_NOW | RTLD_GLOBAL), "Py_BytesMain");
          return run(count, words);
        }
    """
    host = lab.compile(source, "service")
    assert_is_read(lab, host)
    assert lab.record("--", host, lab.script("work(0.2)"), env={"PYTHONHOME": str(lab.python.parents[1])}).holding(
        "work"
    )


@on("3.8", "3.14")
def test_files_that_were_deleted_and_replaced(lab):
    library = copy_libpython(lab)
    host = lab.compile(MAIN, "service", library, "-Wl,-rpath,$ORIGIN")

    def upgrade():
        for file in (host, library):
            file.unlink()
            shutil.copy("/bin/true", file)

    assert_is_read(lab, host, then=upgrade)


@on("3.10", "3.14")
def test_a_library_that_is_mapped_again(lab):
    library = copy_libpython(lab)
    source = f"""
        import mmap
        file = open("{library}", "rb")
        rights = mmap.PROT_READ | mmap.PROT_EXEC
        again = [mmap.mmap(file.fileno(), size, mmap.MAP_PRIVATE, rights) for size in (0, 4096)]
        {ONE_THREAD}
    """
    assert_is_read(lab, lab.compile(MAIN, "service", library, "-Wl,-rpath,$ORIGIN"), source)


@on("debian")
@pytest.mark.parametrize(("archive", "flag"), [("libpython3.*[0-9].a", "-no-pie"), ("libpython3.*-pic.a", "-pie")])
@pytest.mark.parametrize("sections", [True, False], ids=["with sections", "without"])
def test_a_static_host_that_exports_nothing(lab, archive, flag, sections):
    (library,) = Path("/usr/lib").glob(f"python3.*/config-*/{archive}")
    host = lab.compile(MAIN, "service", library, flag, "-s", "-fno-lto", "-lm", "-lz", "-lexpat")
    if not sections:
        with host.open("r+b") as file:
            file.seek(0x3C)  # The ELF header's count of sections, and which of them has their names.
            file.write(bytes(4))
    assert_is_read(lab, host)


@on("debian")
def test_a_static_host_with_a_main_of_its_own(lab):
    source = """
        void Py_Initialize(void);
        int PyRun_SimpleString(const char*);
        int main(void) { Py_Initialize(); return PyRun_SimpleString("exec(open('app.py').read())"); }
    """
    (library,) = Path("/usr/lib").glob("python3.*/config-*/libpython3.*-pic.a")
    assert_is_read(lab, lab.compile(source, "service", library, "-rdynamic", "-fno-lto", "-lm", "-lz", "-lexpat"))


def test_a_pyinstaller_program(lab):
    pyinstaller = interpreters.python("3.12", "pyinstaller").with_name("pyinstaller")
    script = lab.script("work(0.3)\nif sys.argv[1:]: " + ONE_THREAD)
    subprocess.run([pyinstaller, "--onefile", "--paths", PROGRAMS, script], cwd=lab.folder, check=True)
    target = lab.start("", command=["dist/app"])
    assert target.truth["pid"] != target.pid
    assert f"--pid {target.truth['pid']}" in lab.run("dump", "--pid", target.pid, exits=5)[1]
    assert_same_stacks(lab.dump(target.truth["pid"]), target.truth)
    assert lab.record("--", "dist/app").holding("work")


@on("3.9", "3.14")
def test_a_first_thread_that_ends_before_the_others(lab):
    target = lab.start("""
        import ctypes
        def after(): block()
        def worker():
            input()
            after()
        spawn("worker", worker)
        ready()
        time.sleep(0.3)
        ctypes.CDLL(None).pthread_exit(0)
    """)
    sampler = lab.record_in_background("--pid", target.pid, "-d", 1)
    wait_for_state(target.pid, "Z")
    target.stdin.write("\n")
    target.stdin.flush()
    assert sampler.wait(10) == 0
    assert lab.recorded().holding("after")
    assert "worker" in [thread["name"] for thread in lab.dump(target.pid)["threads"]]
