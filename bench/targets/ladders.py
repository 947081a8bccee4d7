"""Runs up and down three ladders of calls, each in well under a microsecond.

A true stack is `main`, then the first few rungs of one ladder: red0 to red7, blue0 to blue7, or the generators
green0 to green3.
"""

from __future__ import annotations

from typing import Any

rungs: dict[str, Any] = {}
for colour in ("red", "blue"):
    source = "".join(f"def {colour}{n}(x): return {colour}{n + 1}(x) - 1\n" for n in range(7))
    exec(source + f"def {colour}7(x):\n for n in range(4): x -= n\n return x", rungs)
exec(
    "".join(f"def green{n}(): yield from green{n + 1}()\n" for n in range(3)) + "def green3(): yield 1; yield 2", rungs
)


def main() -> None:
    red, blue, green = rungs["red0"], rungs["blue0"], rungs["green0"]
    print(flush=True)
    while True:
        red(0)
        blue(0)
        for _ in green():
            pass


main()
