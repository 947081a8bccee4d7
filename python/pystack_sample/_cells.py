"""Gives the sampler the source text of notebook cells, which no file holds."""

from __future__ import annotations

import contextlib
import linecache
from pathlib import Path, PurePath


def is_cell(name: str) -> bool:
    """Whether this is what IPython, or its kernel for Jupyter, calls the code of a cell."""
    return name.startswith("<ipython-input-") or PurePath(name).parent.name.startswith("ipykernel_")


class Folder:
    """A folder for `--source`, in which the program finds a file by the last part of its path."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._saved: set[str] = set()
        path.mkdir()
        self.update()

    def update(self) -> None:
        for name, entry in list(linecache.cache.items()):
            if name in self._saved or len(entry) != 4 or not is_cell(str(name)):
                continue
            self._saved.add(name)
            # Windows allows no angle brackets in a name, and the report does without that text.
            with contextlib.suppress(OSError):
                (self.path / PurePath(name).name).write_text("".join(entry[2]), encoding="utf-8", errors="replace")
