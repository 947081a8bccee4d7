"""The limits on time of docs/reference/limits.md, which a test must sit out. Only `.ci/full limits` runs them."""

import contextlib
import json
import time

from harness import named

# Stands in for a file system that has stopped answering.
HANGING = """
    #define _GNU_SOURCE
    #include <dlfcn.h>
    #include <stdio.h>
    #include <stdlib.h>
    #include <string.h>
    #include <sys/uio.h>
    #include <unistd.h>

    size_t fread(void* into, size_t size, size_t count, FILE* file) {
      char link[64], path[4096] = "";
      sprintf(link, "/proc/self/fd/%d", fileno(file));
      readlink(link, path, sizeof path - 1);
      while (strstr(path, "/app.py") && getenv("SOURCE_HANGS")) pause();
      return ((typeof(&fread))dlsym(RTLD_NEXT, "fread"))(into, size, count, file);
    }

    ssize_t process_vm_readv(pid_t pid, const struct iovec* here, unsigned long here_count, const struct iovec* there,
                             unsigned long there_count, unsigned long flags) {
      while (getenv("MEMORY_HANGS") && pid == atoi(getenv("MEMORY_HANGS"))) pause();
      return ((typeof(&process_vm_readv))dlsym(RTLD_NEXT, "process_vm_readv"))(
          pid, here, here_count, there, there_count, flags);
    }
"""
WAITER = """
    def waiter(): block()  # The source line.
    spawn("worker", waiter)
    report_when_settled()
"""


def hanging(lab, **what):
    return {"LD_PRELOAD": str(lab.compile(HANGING, "hanging.so", "-shared", "-fPIC")), **what}


@contextlib.contextmanager
def patient_for(seconds):
    start = time.monotonic()
    yield
    assert time.monotonic() - start >= seconds


def test_source_that_hangs_in_a_dump(lab):
    target = lab.start(WAITER)
    assert "The source line" in lab.run("dump", "--pid", target.pid)[0]
    with patient_for(2):
        out, err = lab.run("dump", "--pid", target.pid, env=hanging(lab, SOURCE_HANGS="1"))
    assert "waiter" in out and "The source line" not in out
    assert "no source is shown: the files were not read within 2 s" in out + err


def test_source_that_hangs_in_a_report(lab):
    target = lab.start(WAITER)
    with patient_for(10):
        _, err = lab.run("--pid", target.pid, "-d", 0.3, "-o", "out.html", env=hanging(lab, SOURCE_HANGS="1"))
    assert "no source is shown: the files were not read within 10 s" in err
    assert "waiter" in lab.run("report", "out.html", "-o", "-")[0]


def test_memory_that_hangs_costs_that_process_only(lab):
    stuck, sound = lab.start(WAITER), lab.start(WAITER)
    environment = hanging(lab, MEMORY_HANGS=str(stuck.pid))
    with patient_for(30):
        out, err = lab.run("dump", "--json", "--pid", stuck.pid, "--pid", sound.pid, env=environment, exits=2)
    assert f"process {stuck.pid} was not read within 30 s" in err and "file system" not in err
    (process,) = json.loads(out)["processes"]
    assert process["pid"] == sound.pid and named(process["threads"], "worker")
