"""What `watch` costs on a server whose workers restart."""

import os
import subprocess
import tempfile
import time
from pathlib import Path

from rotation import peak_megabytes
from samplers import OURS
from tables import Effort, heading, row, target

WORKERS = 64


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def watch(effort: Effort) -> None:
    """The first stretch is longer than the history that it keeps."""
    stretch = effort.count(75)
    heading(f"{WORKERS} workers, a restart each second", "CPU", "Peak memory")
    with tempfile.TemporaryDirectory() as folder, target("3.12", "fleet.py", "restarts", WORKERS) as process:
        command = [str(OURS), "watch", "--pid", str(process.pid), "-o", folder]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as watcher:
            start = time.monotonic()
            for seconds in stretch, effort.count(10, 2) * stretch:
                time.sleep(start + seconds - time.monotonic())
                row(
                    f"After {seconds} s",
                    f"{100 * cpu_seconds(watcher.pid) / seconds:.1f}%",
                    peak_megabytes(watcher.pid),
                )
            watcher.terminate()
        assert not os.listdir(folder), "a healthy server has had an incident"
