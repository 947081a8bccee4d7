"""The program that installs conda packages: the user's own, or else a pinned micromamba from its makers."""

import hashlib
import http.client
import platform
import shutil
import sys
import tempfile
import urllib.request
from pathlib import Path

RELEASE = "2.9.0-0"
DOWNLOADS = f"https://github.com/mamba-org/micromamba-releases/releases/download/{RELEASE}"
# The file for each system, and its SHA-256. Each is bin/micromamba of conda-forge's package of that version and build.
FILES = {
    "Linux x86_64": ("micromamba-linux-64", "366cd9cd8be14df1ab8ed50352a82111082a36686b2d389fdb79a92c3fafb3e3"),
    "Linux aarch64": ("micromamba-linux-aarch64", "9f93b974adcb4d166996af969b6cd371287d1a3e52733704727884d9b74cb7a7"),
}
MAX_BYTES = 64 << 20
REMEDY = "put micromamba, mamba or conda on PATH"


def download(url: str, sha256: str) -> bytes:
    print(f"Fetching {url}", file=sys.stderr)
    try:
        with urllib.request.urlopen(url, timeout=60) as response:
            content: bytes = response.read(MAX_BYTES)
    except (OSError, http.client.HTTPException) as error:
        raise SystemExit(f"error: cannot fetch {url}: {error}. Try again, or {REMEDY}.") from None
    if (found := hashlib.sha256(content).hexdigest()) != sha256:
        raise SystemExit(f"error: the SHA-256 of {url} is {found}, not {sha256}. Try again, or {REMEDY}.")
    return content


def find(cache: Path) -> Path:
    """Its path. One that has to be fetched is kept under `cache`."""
    if own := next(filter(None, map(shutil.which, ["micromamba", "mamba", "conda"])), None):
        return Path(own)
    program = cache / f"micromamba-{RELEASE}" / "micromamba"
    if program.exists():
        return program

    system = f"{platform.system()} {platform.machine()}"
    if system not in FILES:
        raise SystemExit(f"error: no micromamba is pinned for {system}: {REMEDY}.")
    name, sha256 = FILES[system]
    content = download(f"{DOWNLOADS}/{name}", sha256)
    program.parent.mkdir(parents=True, exist_ok=True)
    # It gets its name only once it is whole.
    with tempfile.TemporaryDirectory(dir=program.parent) as folder:
        fresh = Path(folder, name)
        fresh.write_bytes(content)
        fresh.chmod(0o755)
        fresh.replace(program)
    return program
