"""The commands that we start under sudo."""

import pwd
import re

import pytest
from harness import needs_root

NOBODY = pwd.getpwuid(65534)
AS_IF_SUDO = {"SUDO_UID": "65534", "SUDO_GID": "65534", "USER": "root", "USERS": "kept"}
SHOW = """: "$1"; id -u >&2; tr '\\0' '\\n' < /proc/$$/environ | grep -E '^(HOME|LOGNAME|USERS?)=' >&2"""


@needs_root
@pytest.mark.parametrize("role", ["command", "on-rotate"])
def test_the_caller_is_looked_up_before_the_fork(lab, role):
    """In the child of a threaded process, the lookup could wait for ever on a lock of the C library."""
    if role == "command":
        flags = ["--", "sh", "-c", f"{SHOW}; exec /usr/bin/python3 -c 'import time; time.sleep(0.5)'"]
    else:
        flags = ["--pid", lab.start("ready(); block()").pid, "-d", 0.2, "--rotate", "1h", "--on-rotate", SHOW]
    strace = ["strace", "-ff", "-o", "calls", "-e", "trace=openat,execve,setuid"]
    lines = lab.run("-o", "out.folded", *flags, under=strace, env=AS_IF_SUDO)[1].splitlines()
    assert "65534" in lines
    assert sorted(line for line in lines if re.match("(HOME|LOGNAME|USERS?)=", line)) == [
        f"HOME={NOBODY.pw_dir}",
        f"LOGNAME={NOBODY.pw_name}",
        f"USER={NOBODY.pw_name}",
        "USERS=kept",
    ]
    (child,) = (calls for path in lab.folder.glob("calls.*") if "setuid(65534)" in (calls := path.read_text()))
    assert "/etc/" not in child.partition("execve(")[0]
