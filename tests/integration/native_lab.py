"""What the tests of native and JIT frames share."""

import interpreters
from harness import ON_AARCH64, Stacks, name_of

CALLS = """
    #include <unistd.h>
    __attribute__((noinline)) static void c_inner(void (*callback)(void)) { callback(); }
    void c_outer(void (*callback)(void)) { c_inner(callback); }
    void c_block(void) { for (;;) pause(); }
    void c_burn(void) { for (volatile long i = 0; i < 100000; ++i) {} }
"""
FILTER = """
    #include <errno.h>
    #include <linux/filter.h>
    #include <linux/seccomp.h>
    #include <sys/prctl.h>
    #include <sys/syscall.h>
    #include <unistd.h>
    int main(int argc, char** argv) {
      struct sock_filter rules[] = {
          BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_perf_event_open, 0, 1),
          BPF_STMT(BPF_RET, ANSWER), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};
      prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
      return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules}) || execv(argv[1], argv + 1);
    }
"""
FFI_CALL = "ffi_call_int" if ON_AARCH64 else "ffi_call"  # There, ffi_call only jumps on.
SCANNED = "<found by a scan of the stack>"
UNMATCHED = "<no native frames: no matching sample>"


def library(lab, source=CALLS, *flags, name="libcalls.so", **options):
    return lab.compile(source, name, "-shared", "-fPIC", "-O2", "-fno-optimize-sibling-calls", *flags, **options)


def without_perf_events(lab, answer):
    """A launcher whose seccomp filter gives that answer to perf_event_open."""
    return lab.compile(FILTER, "filtered", f"-DANSWER={answer}")


def scientific_python():
    return interpreters.python("3.12", "numba", "cython")


def in_order(wanted, seen):
    rest = iter(seen)
    return all(name in rest for name in wanted.split())


def count(stacks, wanted):
    """The samples that hold these names, in this order."""
    return sum(samples for stack, samples in stacks.items() if in_order(wanted, map(name_of, stack)))


def markers(stacks):
    return {frame for stack in stacks for frame in stack if frame.startswith("<") and frame.endswith(">")}


def without_unmatched(stacks):
    """Until the kernel has sampled a line of a running thread, its stacks have a marker. Those must be the fewer."""
    matched = Stacks({stack: samples for stack, samples in stacks.items() if UNMATCHED not in stack})
    assert matched.total() > 0.5 * stacks.total()
    return matched


def frames_of(process, thread="worker"):
    (found,) = (each for each in process["threads"] if each["name"] == thread)
    return found["frames"]


def dumped(lab, target, *flags, **options):
    """The worker's frames. Those of Python must be the ones that the target reported."""
    frames = frames_of(lab.dump(target.pid, "--native", *flags, **options))
    python = [[frame["function"], frame["file"], frame["line"]] for frame in frames if frame["kind"] == "python"]
    assert python == target.truth["threads"]["worker"]["frames"]
    return frames


def names(frames):
    return [frame["function"] for frame in frames]
